"""A pytest plugin that puts our class in place of scikit-learn's before its tests are imported."""

import sklearn.mixture

from gmmrs.sklearn import GaussianMixture

sklearn.mixture.GaussianMixture = GaussianMixture
