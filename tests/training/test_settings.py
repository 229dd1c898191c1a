"""Settings are checked when they are built, and each has one owner."""

import dataclasses
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmmrs import CollapseError, DiagGmm, FitWarning, FullGmm, Prior, Trainer, UpdateRule

START = DiagGmm([0.4, 0.4, 0.2], [[0, 0], [5, 5], [900, 900]], np.ones((3, 2)))
X = DiagGmm([0.5, 0.5], [[0, 0], [5, 5]], [[1, 9], [1, 1]]).sample(400, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"covariance": "bogus"}, "covariance must be"),
        ({"covariance": "complex diag"}, "dtype says whether"),
        ({"covariance": "tied", "blocks": [1, 1]}, "blocks need"),
        ({"init": "best"}, "init must be"),
        ({"update": "x"}, "update takes"),
        ({"update": 3}, "update takes"),
        ({"reg_covar": -1}, "reg_covar must be"),
        ({"reg_covar": "big"}, "reg_covar must be a number"),
        ({"tol": "small"}, "tol must be a number"),
        ({"weight_floor": 0.6}, "too large for 2"),
        ({"variance_floor": [1, np.nan]}, "variance floor must be"),
        ({"max_condition": 0.5}, "at least 1"),
        ({"prior": 16}, "must be a Prior"),
        ({"callback": 1}, "must be a function"),
        ({"resume": True}, "needs a model"),
        ({"remove_starved": True, "accelerate": True}, "plain EM"),
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_before_there_is_data(settings, message):
    with pytest.raises(ValueError, match=message):
        Trainer(2, **settings)


def test_rules_and_models_are_checked_alike():
    with pytest.raises(ValueError, match="strength must be finite"):
        Prior(relevance=-1)
    with pytest.raises(ValueError, match="eigenvalue floor"):
        UpdateRule(eigenvalue_floor=-1)
    with pytest.raises(ValueError, match="dtype says whether"):
        FullGmm([1], [[0, 0]], [np.eye(2)], covariance="complex full")


def test_the_trainer_takes_every_field_of_the_rule():
    arguments = inspect.signature(Trainer).parameters
    assert list(arguments)[:2] == ["n_components", "covariance"]
    assert {field.name for field in dataclasses.fields(UpdateRule)} <= set(arguments)
    assert Trainer(init=START, remove_starved=True, min_occupancy=1).fit(X).n_components == 2
    conditions = np.linalg.cond(Trainer(2, "full", max_condition=2).fit(X).covariances)
    assert conditions.max() == pytest.approx(2)
    floored = Trainer(2, "full", eigenvalue_floor=3).fit(X)
    assert np.linalg.eigvalsh(floored.covariances).min() == pytest.approx(3)


def test_a_collapse_has_its_own_type():
    with pytest.raises(CollapseError, match="collapsed"):
        Trainer(1, reg_covar=0).fit(np.ones((10, 2)))


def test_doubts_are_kept_whether_or_not_they_are_raised():
    with pytest.warns(FitWarning) as raised:
        Trainer(3).fit(np.repeat([[0.0], [1.0]], 10, axis=0))
    quiet = Trainer(3, warn=False).fit(np.repeat([[0.0], [1.0]], 10, axis=0))
    assert quiet.history.doubts == [str(warning.message) for warning in raised]


def test_a_resumed_fit_is_the_unbroken_one():
    start = DiagGmm([0.5, 0.5], [[1, 1], [2, 2]], np.ones((2, 2)))
    plain = {"tol": 1e-6, "reg_covar": 0, "warn": False}
    whole = Trainer(init=start, **plain).fit(X)
    half = Trainer(init=start, max_iter=whole.history.n_iter - 1, **plain).fit(X)
    resumed = Trainer(init=half, resume=True, **plain).fit(X)
    assert resumed.history.converged
    assert_allclose(resumed.history.log_likelihood, whole.history.log_likelihood, 1e-12)


def test_a_trainer_pickles_with_its_start():
    trainer = Trainer(init=START, prior=Prior(relevance=4))
    assert_array_equal(pickle.loads(pickle.dumps(trainer)).fit(X).means, trainer.fit(X).means)


def test_the_fingerprint_sees_every_parameter():
    def fingerprint(model, **more):
        return Trainer(init=START, prior=Prior(model, relevance=1), **more).settings.fingerprint()

    wider = DiagGmm(START.weights, START.means, START.variances * (1 + 1e-15))
    assert fingerprint(START) == fingerprint(START, max_iter=3, progress=False)
    assert fingerprint(START) != fingerprint(wider)
