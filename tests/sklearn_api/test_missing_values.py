import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from gmmrs.sklearn import BayesianGaussianMixture, GaussianMixture

RNG = np.random.default_rng(0)
CLASSES = np.arange(400) % 2
X = np.where(RNG.random((400, 4)) < 0.15, np.nan, RNG.normal(size=(400, 4)) + 9 * CLASSES[:, None])
X[3] = np.nan


def test_the_tag_follows_the_parameter():
    assert get_tags(clone(GaussianMixture(missing=True))).input_tags.allow_nan
    assert not get_tags(GaussianMixture()).input_tags.allow_nan
    with pytest.raises(ValueError, match="missing=True"):
        GaussianMixture(2).fit(X)


@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random_from_data"])
def test_a_pipeline_finds_the_classes(init):
    mixture = GaussianMixture(2, missing=True, init_params=init, random_state=0)
    labels = make_pipeline(StandardScaler(), mixture).fit_predict(X)
    assert len(set(np.delete(labels ^ CLASSES, 3))) == 1


def test_scores_are_the_native_models():
    estimator = GaussianMixture(2, missing=True, random_state=0).fit(X).partial_fit(X[:50])
    model = estimator.model_
    assert_array_equal(estimator.score_samples(X), model.log_likelihood(X, missing=True))
    assert_array_equal(estimator.predict_proba(X), model.posteriors(X, missing=True))
    assert_allclose(estimator.bic(X), model.bic(X, missing=True))
    assert_allclose(estimator.aic(X), model.aic(X, missing=True))
    with pytest.raises(ValueError, match="inf"):
        estimator.predict([[np.nan, np.inf, 0, 0]])


def test_the_bayesian_class_names_the_one_that_takes_holes():
    x = np.eye(4)
    x[2, 1] = np.nan
    with pytest.raises(ValueError, match=r"row 2, column 1 is NaN; only GaussianMixture"):
        BayesianGaussianMixture().fit(x)
