import copy
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("sklearn")

from sklearn import mixture
from sklearn.metrics import adjusted_rand_score

from gmmrs import Trainer, VariationalPrior
from gmmrs.sklearn import BayesianGaussianMixture
from oracle import COVARIANCES, random_gmm

X = random_gmm(0, 3, 4, "full", 3.0).sample(600, 0)
every_kind = pytest.mark.parametrize("kind", COVARIANCES)
every_prior = pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fitted_attributes(estimator):
    return {name: value for name, value in vars(estimator).items() if name.endswith("_")}


def from_one_start(x, **settings):
    """Our estimator and scikit-learn's, both about to go on from its start."""
    settings = {"n_components": 5, "random_state": 0, "warm_start": True, **settings}
    theirs = mixture.BayesianGaussianMixture(**settings | {"max_iter": 1}).fit(x)
    theirs.set_params(max_iter=settings.get("max_iter", 100))
    ours = BayesianGaussianMixture(**theirs.get_params())
    vars(ours).update(copy.deepcopy(fitted_attributes(theirs)))
    return ours, theirs


def assert_same_fit(ours, theirs):
    found, expected = fitted_attributes(ours), fitted_attributes(theirs)
    assert set(found) == set(expected)
    # For a tied model, scikit-learn wraps each bound in an array.
    expected["lower_bound_"] = np.ravel(theirs.lower_bound_)[0]
    expected["lower_bounds_"] = np.ravel(theirs.lower_bounds_)
    for name, value in expected.items():
        assert np.shape(found[name]) == np.shape(value), name
        assert_allclose(found[name], value, rtol=1e-8, atol=1e-10, err_msg=name)


def test_the_constructor_is_scikit_learns():
    theirs = mixture.BayesianGaussianMixture
    assert inspect.signature(BayesianGaussianMixture) == inspect.signature(theirs)


@every_kind
@every_prior
@pytest.mark.parametrize("max_iter", [1, 4, 1000])
def test_each_step_matches_scikit_learn(kind, prior, max_iter):
    settings = {"covariance_type": kind, "weight_concentration_prior_type": prior}
    ours, theirs = from_one_start(X, max_iter=max_iter, tol=0.01, **settings)
    for _ in range(2):
        assert_same_fit(ours.fit(X), theirs.fit(X))
    for method in ["score_samples", "score", "predict", "predict_proba"]:
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-8, 1e-10)


@every_kind
def test_every_prior_is_honoured(kind, capsys):
    matrix = np.eye(4) + 0.5
    ours, theirs = from_one_start(
        X,
        covariance_type=kind,
        covariance_prior={"diag": [1, 2, 3, 4], "spherical": 2.5}.get(kind, matrix),
        weight_concentration_prior=30,
        mean_precision_prior=0.05,
        mean_prior=[1, -2, 3, 0],
        degrees_of_freedom_prior=3.2,
        reg_covar=0.1,
        max_iter=6,
        verbose=1,
        verbose_interval=2,
    )
    capsys.readouterr()
    printed = [(each.fit(X), capsys.readouterr().out)[1] for each in (ours, theirs)]
    assert_same_fit(ours, theirs)
    assert printed[0] == printed[1]


@every_kind
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fit_from_nothing_is_scikit_learns_where_the_clusters_are_plain(kind, dtype):
    x = random_gmm(1, 3, 4, "full", 60.0).sample(500, 0).astype(dtype)
    settings = {"n_components": 3, "covariance_type": kind, "random_state": 0}
    settings["weight_concentration_prior_type"] = "dirichlet_distribution"
    ours = BayesianGaussianMixture(**settings).fit(x)
    theirs = mixture.BayesianGaussianMixture(**settings).fit(x)
    assert set(fitted_attributes(ours)) == set(fitted_attributes(theirs))
    assert ours.score_samples(x).dtype == theirs.score_samples(x).dtype
    assert_allclose(ours.score_samples(x), theirs.score_samples(x), 1e-3)
    assert_allclose(ours.lower_bound_, theirs.lower_bound_, 1e-4)
    assert ours.converged_ and ours.sample(5)[0].shape == (5, 4)


@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
def test_spare_components_fall_idle(init):
    truth = random_gmm(1, 3, 2, "full", 15.0)
    x = truth.sample(900, 0)
    settings = {"init_params": init, "n_init": 3, "max_iter": 1000, "random_state": 0}
    estimator = BayesianGaussianMixture(n_components=8, **settings)
    assert adjusted_rand_score(truth.predict(x), estimator.fit_predict(x)) > 0.95
    assert (estimator.weights_ > 0.02).sum() == 3


def test_the_restart_with_the_highest_bound_wins():
    settings = {"n_components": 6, "max_iter": 5, "random_state": 0}
    bounds = [BayesianGaussianMixture(n_init=n, **settings).fit(X).lower_bound_ for n in (1, 3, 9)]
    assert bounds == sorted(bounds) and bounds[0] < bounds[-1]


def test_a_weight_too_small_for_a_float_still_counts():
    """Far from the tight clusters, an idle component with a weight of e^-2000 is the likeliest."""
    x = np.random.default_rng(0).normal(size=(2000, 1)) * 0.01
    ours, theirs = from_one_start(
        x,
        n_components=2,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=5e-4,
        covariance_prior=[[1.0]],
    )
    assert_same_fit(ours.fit(x), theirs.fit(x))
    rows = np.array([[0.0], [1.0], [5.0]])
    assert len(set(theirs.predict(rows))) == 2
    assert_allclose(ours.score_samples(rows), theirs.score_samples(rows), 1e-8)
    assert_array_equal(ours.predict(rows), theirs.predict(rows))


def test_changed_attributes_are_scored_with_and_pickled():
    ours, theirs = from_one_start(X, max_iter=3)
    for each in (ours.fit(X), theirs.fit(X)):
        each.degrees_of_freedom_ += 50
        each.weight_concentration_[0][0] *= 3
    for each in (ours, pickle.loads(pickle.dumps(ours))):
        assert_allclose(each.score_samples(X), theirs.score_samples(X), 1e-8)


def test_the_trainer_refuses_what_a_variational_fit_would_ignore():
    prior = VariationalPrior(
        weight_concentration=1,
        dirichlet_process=True,
        mean=[0, 0],
        mean_precision=1,
        degrees_of_freedom=2,
        covariance=[1, 1],
    )
    with pytest.raises(ValueError, match="takes no variance_floor"):
        Trainer(2, variational=prior, tol=1, variance_floor=1)
    with pytest.raises(ValueError, match="no partial_fit"):
        Trainer(2, variational=prior, tol=1).partial_fit(X)
    with pytest.raises(ValueError, match="component of 4 columns"):
        Trainer(2, variational=prior, tol=1).fit(X)


def test_the_trainer_takes_files_and_counts(tmp_path):
    prior = VariationalPrior(
        weight_concentration=1,
        dirichlet_process=False,
        mean=np.zeros(4),
        mean_precision=1,
        degrees_of_freedom=4,
        covariance=np.eye(4),
    )
    trainer = Trainer(init=random_gmm(0, 3, 4, "full"), variational=prior, tol=0, max_iter=3)
    np.save(tmp_path / "twice.npy", np.repeat(X, 2, axis=0))
    from_file = trainer.fit(tmp_path / "twice.npy")
    counted = trainer.fit(X, np.full(len(X), 2))
    assert_allclose(from_file.history.lower_bound, counted.history.lower_bound, 1e-10)
    assert_allclose(from_file.covariances, counted.covariances, 1e-9)
