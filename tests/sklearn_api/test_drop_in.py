"""Programs that reach past scikit-learn's public methods, or hand the estimator to other tools."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

sklearn = pytest.importorskip("sklearn")

from sklearn import mixture  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import StandardScaler  # noqa: E402

import gmmrs.sklearn  # noqa: E402
from gmmrs.sklearn import GaussianMixture  # noqa: E402

rng = np.random.default_rng(1)
X = rng.normal(size=(500, 3)) + 5 * (rng.random((500, 1)) < 0.4)
SETTINGS = {"n_components": 2, "random_state": 0}
both_classes = pytest.mark.parametrize("name", ["GaussianMixture", "BayesianGaussianMixture"])


def pair(name):
    return getattr(gmmrs.sklearn, name), getattr(mixture, name)


class PinsMeans:
    def _m_step(self, X, log_resp, **rest):
        super()._m_step(X, log_resp, **rest)
        self.means_ = np.array([[-1.0] * 3, [6.0] * 3]) + self.reg_covar


class Tempers:
    def _estimate_log_prob(self, X, **rest):
        return 0.5 * super()._estimate_log_prob(X, **rest)


class StartsFromHalves:
    def _initialize_parameters(self, X, random_state, **rest):
        self._initialize(X, np.eye(2)[(X[:, 0] > 1).astype(int)])


@both_classes
@pytest.mark.parametrize("mixin", [PinsMeans, Tempers, StartsFromHalves])
def test_a_subclass_with_its_own_step_gets_what_scikit_learn_gives(name, mixin):
    ours, theirs = (type("Own", (mixin, base), {})(**SETTINGS).fit(X) for base in pair(name))
    assert_array_equal(ours.means_, theirs.means_)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), 1e-10)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-10)
    assert ours.get_params() == pair(name)[0](**SETTINGS).get_params()


@both_classes
def test_a_subclass_can_watch_each_iteration(name):
    class Watches:
        def _print_verbose_msg_iter_end(self, n_iter, change):
            self.seen = [*getattr(self, "seen", []), self.means_.copy()]

    ours, theirs = (type("Own", (Watches, base), {})(**SETTINGS).fit(X) for base in pair(name))
    assert_array_equal(ours.seen, theirs.seen)


def test_a_step_set_on_one_object_is_run():
    estimator = GaussianMixture(**SETTINGS)
    estimator._m_step = lambda *_, **__: setattr(estimator, "means_", X[:2])
    assert_array_equal(estimator.fit(X).means_, X[:2])


def test_what_scikit_learns_loop_lacks_is_refused_and_not_ignored():
    estimator = type("Own", (PinsMeans, GaussianMixture), {})(**SETTINGS)
    with pytest.raises(ValueError, match=r"its own _m_step.*no sample_weight"):
        estimator.fit(X, sample_weight=np.ones(len(X)))
    with pytest.raises(ValueError, match="no partial_fit"):
        estimator.partial_fit(X)


@both_classes
def test_public_methods_call_each_other_as_in_scikit_learn(name):
    class Own(pair(name)[0]):
        def fit_predict(self, X, y=None):
            return super().fit_predict(X + 100)

        def score_samples(self, X):
            return np.ones(len(X))

    estimator = Own(**SETTINGS).fit(X)
    assert estimator.means_.min() > 90 and estimator.score(X) == 1


def test_inherited_steps_run_at_the_defaults():
    other = X @ rng.normal(size=(3, 2)) + rng.normal(size=(500, 2))
    log_posteriors = GaussianMixture(**SETTINGS).fit(X)._e_step(X)[1]
    second = GaussianMixture(2)
    second._initialize_parameters(other, np.random.RandomState(0))
    second._m_step(other, log_posteriors)
    posteriors = np.exp(log_posteriors)
    assert_allclose(second.model_.means, posteriors.T @ other / posteriors.sum(0)[:, None])
    assert second.reg_covar == "auto"


@both_classes
def test_onnx_export(name):
    skl2onnx = pytest.importorskip("skl2onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    x = X.astype("f4")
    estimator = pair(name)[0](**SETTINGS)
    pipeline = make_pipeline(StandardScaler(), estimator).fit(x)
    graph = skl2onnx.to_onnx(pipeline, x[:1], options={id(estimator): {"score_samples": True}})
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    labels, posteriors, scores = session.run(None, {"X": x})
    assert_array_equal(labels.ravel(), pipeline.predict(x))
    assert_allclose(posteriors, pipeline.predict_proba(x), atol=1e-4)
    assert_allclose(scores.ravel(), pipeline.score_samples(x), atol=1e-4)


def test_onnx_is_imported_only_for_an_export():
    script = "import sys, gmmrs.sklearn; assert not {'onnx', 'skl2onnx'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@both_classes
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_one_extreme_row_does_not_lose_the_batch(name):
    estimator = pair(name)[0](**SETTINGS).fit(X)
    batch = [X[0], [1e200, 0, 0]]
    assert_allclose(estimator.score_samples(batch), [estimator.score(X[:1]), -np.inf])
    assert estimator.predict(batch)[0] == estimator.predict(X[:1])
    with pytest.raises(ValueError, match="row 1, column 0"):
        estimator.predict([X[0], [np.nan, 0, 0]])


def test_weights_go_where_they_are_routed():
    weights = (X[:, 0] < 2.5).astype(float)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler(with_mean=False, with_std=False).set_fit_request(sample_weight=True)
        passed_by = make_pipeline(scaler, GaussianMixture()).fit(X, sample_weight=weights)
        asking = GaussianMixture().set_fit_request(sample_weight=True)
        make_pipeline(scaler, asking).fit(X, sample_weight=weights)
    assert_allclose(passed_by[-1].means_[0], X.mean(0))
    assert_allclose(asking.means_[0], np.average(X, 0, weights))


@both_classes
def test_a_failed_refit_leaves_the_old_model(name):
    estimator = pair(name)[0](**SETTINGS).fit(X)
    scores = estimator.score_samples(X)
    with pytest.raises(ValueError, match="row 0, column 0"):
        estimator.fit(np.full((9, 5), np.nan))
    assert_array_equal(estimator.score_samples(X.tolist()), scores)
