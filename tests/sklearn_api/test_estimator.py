import copy
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("sklearn")

import joblib
from sklearn import mixture
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import oracle
from gmmrs.sklearn import GaussianMixture, to_native
from oracle import COVARIANCES, random_gmm

FITTED = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]
INITS = ["kmeans", "k-means++", "random", "random_from_data"]
every_kind = pytest.mark.parametrize("kind", COVARIANCES)
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def rows(spread=3.0, n=600):
    return random_gmm(0, 3, 4, "full", spread).sample(n, 0)


def settings(kind, x):
    """Numbers for every "auto", and a complete start."""
    rough = mixture.GaussianMixture(3, covariance_type=kind, max_iter=0, random_state=0).fit(x)
    return {
        "n_components": 3,
        "covariance_type": kind,
        "tol": 1e-4,
        "reg_covar": 1e-3,
        "weights_init": rough.weights_,
        "means_init": rough.means_,
        "precisions_init": rough.precisions_,
    }


def assert_same_fit(ours, theirs):
    for name in [*FITTED, "lower_bound_", "lower_bounds_"]:
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-10)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)


def test_the_constructor_differs_only_in_two_defaults_and_missing():
    ours, theirs = GaussianMixture(), mixture.GaussianMixture(tol="auto", reg_covar="auto")
    assert ours.get_params() == theirs.get_params() | {"missing": False}
    order = [list(inspect.signature(type(each)).parameters) for each in (ours, theirs)]
    assert order[0] == [*order[1], "missing"]


@unconverged
@every_kind
@pytest.mark.parametrize("reg_covar", [0, 1e-6, 0.1])
@pytest.mark.parametrize("max_iter", [1, 2, 7, 500])
def test_each_step_matches_scikit_learn(kind, reg_covar, max_iter):
    x = rows()
    given = {**settings(kind, x), "max_iter": max_iter, "reg_covar": reg_covar}
    ours, theirs = GaussianMixture(**given).fit(x), mixture.GaussianMixture(**given).fit(x)
    assert_same_fit(ours, theirs)
    for method in ["score_samples", "score", "predict", "predict_proba", "bic", "aic"]:
        assert_allclose(getattr(ours, method)(x), getattr(theirs, method)(x), 1e-8, 1e-12)


@unconverged
@every_kind
def test_warm_starts_and_messages_match_scikit_learn(kind, capsys):
    x = rows()
    given = {**settings(kind, x), "max_iter": 3, "warm_start": True, "tol": 1e-3}
    given |= {"verbose": 1, "verbose_interval": 2}
    ours, theirs = GaussianMixture(**given), mixture.GaussianMixture(**given)
    for _ in range(12):
        printed = [(each.fit(x), capsys.readouterr().out)[1] for each in (ours, theirs)]
        assert_same_fit(ours, theirs)
        assert printed[0] == printed[1]
    assert ours.converged_


@every_kind
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_attributes_and_results_have_scikit_learns_types(kind, dtype):
    x = (100 * rows(9.0)).astype(dtype)
    ours, theirs = (
        cls(3, covariance_type=kind, random_state=0).fit(x)
        for cls in (GaussianMixture, mixture.GaussianMixture)
    )
    assert {name for name in vars(ours) if name.endswith("_")} == set(vars(theirs)) - set(
        theirs.get_params()
    )
    for name in [*FITTED, "lower_bound_"]:
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype
    floats = ours.means_.dtype
    assert ours.score_samples(x).dtype == ours.predict_proba(x).dtype == floats
    assert ours.predict(x).dtype == theirs.predict(x).dtype
    assert [part.dtype for part in ours.sample(5)] == [part.dtype for part in theirs.sample(5)]
    assert {type(ours.score(x)), type(ours.bic(x)), type(ours.aic(x))} == {float}


@every_kind
@pytest.mark.parametrize("init", INITS)
def test_every_start_finds_the_clusters_in_any_units(kind, init):
    truth = random_gmm(1, 3, 4, kind, 12.0)
    x = truth.sample(900, 0)
    estimator = GaussianMixture(3, covariance_type=kind, init_params=init, random_state=0, n_init=3)
    assert clone(estimator).fit(x).score(x) > truth.log_likelihood(x).mean()
    start = estimator.set_params(max_iter=0)
    scaled = clone(start).fit(x * 1e-6 + 1).means_
    assert_allclose((scaled - 1) * 1e6, start.fit(x).means_, atol=1e-6)


def test_starts_keep_their_meaning():
    x = rows(12.0)
    means = {
        init: GaussianMixture(3, init_params=init, max_iter=0, random_state=0).fit(x).means_
        for init in INITS
    }
    for init in ["k-means++", "random_from_data"]:
        assert all((x == mean).all(axis=1).any() for mean in means[init])
    assert np.abs((means["random"] - x.mean(0)) / x.std(0)).max() < 0.1


@unconverged
@every_kind
def test_weights_are_repetitions(kind):
    x = rows()
    counts = np.random.default_rng(0).integers(0, 4, len(x))
    given = settings(kind, x)
    theirs = mixture.GaussianMixture(**given).fit(np.repeat(x, counts, axis=0))
    ours = GaussianMixture(**given).fit(x, sample_weight=counts / 7)
    assert_same_fit(ours, theirs)
    assert_allclose(ours.score(x, sample_weight=counts), theirs.score(np.repeat(x, counts, axis=0)))


@every_kind
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("name", ["weights_", "means_", "covariances_", "precisions_cholesky_"])
def test_changed_attributes_are_scored_with(kind, name, in_place):
    x = rows()
    ours = GaussianMixture(3, covariance_type=kind, random_state=0).fit(x)
    assert ours.model_ is ours.model_
    theirs = mixture.GaussianMixture(3, covariance_type=kind)
    vars(theirs).update({each: getattr(ours, each).copy() for each in FITTED})
    changed = ours.weights_[::-1].copy() if name == "weights_" else 4 * getattr(ours, name)
    if in_place:
        getattr(ours, name)[...] = changed
    else:
        setattr(ours, name, changed.tolist())
    setattr(theirs, name, changed)
    if name == "covariances_":
        theirs.precisions_cholesky_ /= 2
    assert_allclose(ours.score_samples(x), theirs.score_samples(x), rtol=1e-10)
    # A later change to another attribute must not undo this one.
    ours.means_ = theirs.means_ = theirs.means_ + 1
    for each in (ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        assert_allclose(each.score_samples(x), theirs.score_samples(x), rtol=1e-10)


@pytest.mark.parametrize("name", ["covariances_", "precisions_cholesky_"])
def test_an_estimator_can_be_built_from_attributes_alone(name):
    gmm, estimator = random_gmm(2, 3, 4, "full"), GaussianMixture(3)
    estimator.weights_, estimator.means_ = gmm.weights, gmm.means
    with pytest.raises(NotFittedError, match="covariances_"):
        estimator.predict(rows())
    lower = np.linalg.cholesky(np.linalg.inv(gmm.covariances))
    setattr(estimator, name, gmm.covariances if name == "covariances_" else lower)
    assert_allclose(estimator.score_samples(rows()), oracle.log_likelihood(gmm, rows()))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("covariances_", np.ones((3, 4)), r"must have shape \(3, 4, 4\)"),
        ("covariances_", np.ones((3, 4, 4)), "positive definite"),
        ("precisions_cholesky_", np.zeros((3, 4, 4)), "precisions_cholesky_"),
        ("precisions_cholesky_", np.ones((3, 4, 4)), "precisions_cholesky_"),
        ("weights_", [0.5, 0.5], "2 weights for 3 means"),
        ("means_", np.full((3, 4), np.nan), "finite"),
    ],
)
def test_unusable_attributes_are_refused(name, value, message):
    estimator = GaussianMixture(3, random_state=0).fit(rows())
    setattr(estimator, name, value)
    with pytest.raises(ValueError, match=message):
        estimator.score(rows())


@every_kind
def test_conversions_keep_the_scores(kind):
    x = rows()
    theirs = mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(x)
    native = to_native(theirs)
    assert native.covariance == kind
    assert_allclose(native.log_likelihood(x), theirs.score_samples(x), rtol=1e-10)
    back = GaussianMixture.from_native(native)
    assert to_native(back) is back.model_
    for name in FITTED:
        assert_allclose(getattr(back, name), getattr(theirs, name), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("structure", "kind"), [("VEI", "diag"), ("EEV", "full"), ("EEE", "tied")])
def test_any_structure_becomes_one_of_scikit_learns(structure, kind):
    gmm = random_gmm(0, 3, 4, "full").with_structure(structure)
    estimator = GaussianMixture.from_native(gmm)
    assert estimator.covariance_type == kind
    assert_allclose(estimator.score_samples(rows()), gmm.log_likelihood(rows()))


def test_only_fitted_mixtures_convert():
    for unfitted in (mixture.GaussianMixture(), GaussianMixture()):
        with pytest.raises(NotFittedError):
            to_native(unfitted)
    with pytest.raises(TypeError, match="BayesianGaussianMixture"):
        to_native(mixture.BayesianGaussianMixture())


def test_pipelines_searches_and_joblib(tmp_path):
    x = rows(12.0)
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2, 3]}, cv=3)
    search.fit(x, gaussianmixture__sample_weight=np.ones(len(x)))
    assert search.best_estimator_[-1].n_components == 3
    joblib.dump(search, tmp_path / "search")
    loaded = joblib.load(tmp_path / "search", mmap_mode="r")
    assert_array_equal(loaded.score_samples(x), search.score_samples(x))


def test_feature_names_are_kept_and_checked():
    frame = pytest.importorskip("pandas").DataFrame(rows(), columns=list("abcd"))
    for fit in ("fit", "partial_fit"):
        estimator = getattr(GaussianMixture(2, random_state=0), fit)(frame).partial_fit(frame)
        assert estimator.model_.feature_names == tuple(estimator.feature_names_in_) == tuple("abcd")
        with pytest.raises(ValueError, match="same order"):
            estimator.predict(frame[list("bacd")])
        with pytest.warns(UserWarning, match="valid feature names"):
            estimator.predict(frame.to_numpy())


@every_kind
def test_partial_fit_continues_from_fit_and_from_assigned_means(kind):
    x = rows(9.0, 3000)
    estimator = GaussianMixture(3, covariance_type=kind, random_state=0).fit(x)
    means = estimator.means_.copy()
    assert_allclose(estimator.partial_fit(x[:1]).means_, means, atol=0.02)
    assert not np.array_equal(estimator.means_, means)
    estimator.means_ = means + 0.5
    assert_allclose(estimator.partial_fit(x[:1]).means_, means + 0.5, atol=0.05)


def test_partial_fit_survives_pickling_and_honours_a_given_start():
    x = rows(9.0, 2000)
    whole, resumed = GaussianMixture(3, random_state=0), GaussianMixture(3, random_state=0)
    for batch in np.split(x, 10):
        whole.partial_fit(batch)
        resumed = pickle.loads(pickle.dumps(resumed.partial_fit(batch)))
    assert_array_equal(whole.covariances_, resumed.covariances_)
    given = settings("full", x)
    assert_allclose(
        GaussianMixture(**given).partial_fit(x[:3]).means_, given["means_init"], 0, 0.05
    )


def test_a_warm_start_cannot_change_the_size():
    estimator = GaussianMixture(2, warm_start=True, random_state=0).fit(rows(9.0))
    with pytest.raises(ValueError, match="2 components with n_components=3"):
        estimator.set_params(n_components=3).fit(rows())


def test_warnings_point_at_the_caller():
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        GaussianMixture(3, max_iter=1, n_init=3).fit(rows())
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("fitted", ["float32", "float64"])
@pytest.mark.parametrize("scored", ["float32", "float64"])
def test_mixed_types_promote_as_in_scikit_learn(fitted, scored):
    x = np.random.default_rng(0).normal(size=(50, 2))
    ours, theirs = (
        kind().fit(x.astype(fitted)) for kind in (GaussianMixture, mixture.GaussianMixture)
    )
    for method in ("score_samples", "predict_proba"):
        found, expected = (getattr(each, method)(x.astype(scored)) for each in (ours, theirs))
        assert found.dtype == expected.dtype
