"""A pytest plugin that puts our classes in place of scikit-learn's, before its tests load."""

import sklearn.mixture

from gmmrs.sklearn import BayesianGaussianMixture, GaussianMixture

sklearn.mixture.GaussianMixture = GaussianMixture
sklearn.mixture.BayesianGaussianMixture = BayesianGaussianMixture
