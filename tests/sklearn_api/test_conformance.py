"""scikit-learn's own checks and tests, run from the installed package on our class."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("sklearn")

from sklearn.utils.estimator_checks import parametrize_with_checks

from gmmrs.sklearn import BayesianGaussianMixture, GaussianMixture
from oracle import COVARIANCES

# These call or patch scikit-learn's private functions.
PRIVATE = [
    "test_gaussian_mixture_precisions_init",
    "test_gaussian_mixture_precisions_init_diag",
    "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters",
]


def expected_failures(estimator):
    if estimator.n_components == 1 or isinstance(estimator, BayesianGaussianMixture):
        return {}
    return {
        "check_sample_weight_equivalence_on_dense_data": (
            "its rows are noise with many local optima, and the shuffled, weighted copy draws "
            "another random start; test_weights_are_repetitions fixes the start instead"
        )
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        *(GaussianMixture(covariance_type=kind) for kind in COVARIANCES),
        GaussianMixture(2),
        BayesianGaussianMixture(),
        BayesianGaussianMixture(n_components=2, covariance_type="diag"),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def run_swapped_in(suite, tmp_path):
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {"PYTHONPATH": os.pathsep.join(paths), "SKLEARN_RUN_FLOAT32_TESTS": "1"}
    options = ["-p", "swap_in", "-p", "no:cacheprovider", "-c", os.devnull, "-q", "-rpfE"]
    return subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            *options,
            "--pyargs",
            f"sklearn.mixture.tests.{suite}",
        ],
        cwd=tmp_path,
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
    )


def test_scikit_learns_tests_pass_with_our_class_swapped_in(tmp_path):
    result = run_swapped_in("test_gaussian_mixture", tmp_path)
    failed = re.findall(r"^(?:FAILED|ERROR) \S*::(\w+)", result.stdout, re.MULTILINE)
    assert set(failed) <= set(PRIVATE), result.stdout
    # This one counts calls of scikit-learn's arithmetic, so its failure proves the swap.
    assert PRIVATE[2] in failed, result.stdout
    assert "::test_gaussian_mixture_fit[float32]" in result.stdout


def test_scikit_learns_tests_pass_with_our_bayesian_class_swapped_in(tmp_path):
    result = run_swapped_in("test_bayesian_mixture", tmp_path)
    assert result.returncode == 0, result.stdout
    assert "::test_monotonic_likelihood" in result.stdout
