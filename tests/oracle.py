"""Random models, and plain float64 formulas on SciPy to check results against."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp

from gmmrs import DiagGmm, FullGmm

COVARIANCES = ["diag", "spherical", "tied", "full"]


def random_gmm(seed, k, d, covariance="diag", spread=2.0):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(k, 4.0))
    means = rng.normal(size=(k, d)) * spread / np.sqrt(d) + rng.normal(size=d)
    if covariance in ("diag", "spherical"):
        variances = rng.uniform(0.5, 2.0, (k, d) if covariance == "diag" else k)
        return DiagGmm(weights, means, variances, covariance=covariance)
    roots = rng.normal(size=(k, d, d)) / np.sqrt(d)
    matrices = roots @ roots.transpose(0, 2, 1) + 0.5 * np.eye(d)
    return FullGmm(
        weights, means, matrices[0] if covariance == "tied" else matrices, covariance=covariance
    )


def matrices(gmm):
    """The covariances as (K, D, D), whatever the model."""
    return gmm.covariances if isinstance(gmm, FullGmm) else np.array([*map(np.diag, gmm.variances)])


def distances(gmm, x):
    x = np.asarray(x, "float64")
    whitened = (
        solve_triangular(np.linalg.cholesky(matrix), (x - mean).T, lower=True)
        for mean, matrix in zip(gmm.means, matrices(gmm), strict=True)
    )
    return np.column_stack([np.linalg.norm(y, axis=0) for y in whitened])


def joint(gmm, x):
    constants = np.log(gmm.weights) - 0.5 * np.linalg.slogdet(2 * np.pi * matrices(gmm))[1]
    return constants - 0.5 * distances(gmm, x) ** 2


def log_likelihood(gmm, x):
    return logsumexp(joint(gmm, x), axis=1)


def posteriors(gmm, x):
    scores = joint(gmm, x)
    return np.exp(scores - logsumexp(scores, axis=1, keepdims=True))


def em_step(gmm, x, weights=None):
    """The weights, means and unconstrained (K, D, D) covariances after one step."""
    x = np.asarray(x, "float64")
    gamma = posteriors(gmm, x) * (1 if weights is None else np.asarray(weights)[:, None])
    counts = gamma.sum(0)
    means = gamma.T @ x / counts[:, None]
    scatter = [(x - m).T @ ((x - m) * g[:, None]) for m, g in zip(means, gamma.T, strict=True)]
    return counts / counts.sum(), means, np.array(scatter) / counts[:, None, None]


def agreement(labels, others):
    """The share of rows on which two clusterings agree, under the best matching of their names."""
    labels, others = np.asarray(labels, int), np.asarray(others, int)
    table = np.zeros((labels.max() + 1, others.max() + 1))
    np.add.at(table, (labels, others), 1)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(labels)
