"""Hand-tuned NumPy and JAX: what a careful engineer writes instead of using a library.

Scores are one matrix product for each block of rows. Blocks stay in the cache, work is done in
place, and NumPy runs one block on each core, which beats a threaded BLAS.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

import gmmrs

jax.config.update("jax_enable_x64", True)
CORES = gmmrs.get_num_threads()
POOL = ThreadPoolExecutor(CORES)
Array = Any


class Mixture:
    """A model's parameters, prepared for `xp`, which is `numpy` or `jax.numpy`."""

    def __init__(self, gmm: Any, dtype: Any, xp: Any = np) -> None:
        self.xp, self.full, self.shape = xp, isinstance(gmm, gmmrs.FullGmm), gmm.means.shape
        spreads = gmm.covariances if self.full else gmm.variances
        self.matrix, self.offsets, self.constants = (
            np.ascontiguousarray(part, dtype) for part in prepare(gmm.weights, gmm.means, spreads)
        )

    def squares(self, x: Array) -> Array:
        """−½ squared Mahalanobis distances, short of the `offsets` of a diagonal model."""
        if not self.full:
            return self.xp.hstack([x * x, x]) @ self.matrix
        whitened = x @ self.matrix
        whitened -= self.offsets
        whitened = whitened.reshape(len(x), *self.shape)
        return -self.xp.einsum("nkd,nkd->nk", whitened, whitened)

    def component_log_likelihood(self, x: Array) -> Array:
        scores = self.squares(x)
        scores += self.constants if self.full else self.constants + self.offsets
        return scores

    def mahalanobis(self, x: Array) -> Array:
        halves = self.squares(x) if self.full else self.squares(x) + self.offsets
        return self.xp.sqrt(2 * abs(halves))

    def relative(self, x: Array) -> tuple[Array, Array]:
        scores = self.component_log_likelihood(x)
        best = scores.max(axis=1, keepdims=True)
        scores -= best
        # Subnormal numbers would slow down all that follows.
        if self.xp is np:
            return np.exp(np.maximum(scores, -60, out=scores), out=scores), best
        return self.xp.exp(self.xp.maximum(scores, -60)), best

    def log_likelihood(self, x: Array) -> Array:
        shares, best = self.relative(x)
        return self.xp.log(shares.sum(axis=1)) + best[:, 0]

    def posteriors(self, x: Array) -> Array:
        shares, _ = self.relative(x)
        shares *= 1 / shares.sum(axis=1, keepdims=True)
        return shares

    def predict(self, x: Array) -> Array:
        return self.component_log_likelihood(x).argmax(axis=1)

    def top_components(self, x: Array, n: int) -> Array:
        scores = self.component_log_likelihood(x)
        if self.xp is not np:
            return jax.lax.top_k(scores, n)[1]
        best = np.argpartition(scores, -n, axis=1)[:, -n:]
        return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)

    def accumulate(self, x: Array) -> Array:
        """Each component's occupancy, first moment and second moment, in one row."""
        xp, shares, (k, d) = self.xp, self.posteriors(x), self.shape
        if not self.full:
            second = shares.T @ (x * x)
        elif d < min(2 * k, 64):
            second = shares.T @ (x[:, :, None] * x[:, None]).reshape(len(x), -1)
        else:
            second = xp.stack([(x.T * own @ x).ravel() for own in shares.T])
        return xp.hstack([shares.sum(axis=0)[:, None], shares.T @ x, second])


def prepare(weights: Array, means: Array, spreads: Array) -> tuple[Array, Array, Array]:
    constants = np.log(weights) - means.shape[1] / 2 * np.log(2 * np.pi)
    if spreads.ndim == 2:
        matrix = np.vstack([-0.5 / spreads.T, (means / spreads).T])
        return matrix, -(means**2 / spreads).sum(1) / 2, constants - np.log(spreads).sum(1) / 2
    factors = np.linalg.inv(np.linalg.cholesky(spreads))
    constants += np.log(np.diagonal(factors, 0, 1, 2)).sum(1)
    factors *= 0.5**0.5
    return np.concatenate(factors).T, (factors @ means[:, :, None]).ravel(), constants


def block_rows(gmm: Any) -> int:
    values = gmm.n_components * (gmm.n_features if isinstance(gmm, gmmrs.FullGmm) else 1)
    return int(np.clip(2**18 // (values + 2 * gmm.n_features), 256, 8192))


def on_numpy(gmm: Any, method: str, x: Array, *arguments: Any) -> Callable[[], Array]:
    work, step = getattr(Mixture(gmm, x.dtype), method), block_rows(gmm)
    if len(x) <= step:
        return lambda: work(x, *arguments)
    example, lanes = work(x[:1], *arguments), np.array_split(range(0, len(x), step), CORES)

    def summed() -> Array:
        return sum(POOL.map(lambda starts: sum(work(x[i : i + step]) for i in starts), lanes))

    def by_row() -> Array:
        out = np.empty((len(x), *example.shape[1:]), example.dtype)

        def fill(starts: Array) -> None:
            for i in starts:
                out[i : i + step] = work(x[i : i + step], *arguments)

        list(POOL.map(fill, lanes))
        return out

    return summed if method == "accumulate" else by_row


def on_jax(gmm: Any, method: str, x: Array, *arguments: Any) -> Callable[[], Array]:
    """Compiled, with the rows already on the device and padded to whole blocks."""
    work, count = (
        getattr(Mixture(gmm, x.dtype, jax.numpy), method),
        -(-len(x) // (2 * block_rows(gmm))),
    )
    blocks = jax.device_put(np.resize(x, (count, -(-len(x) // count), x.shape[1])))
    compiled = jax.jit(lambda blocks: jax.lax.map(lambda rows: work(rows, *arguments), blocks))
    return lambda: compiled(blocks).block_until_ready()


def update(occupancy: Array, first: Array, second: Array) -> tuple[Array, Array, Array]:
    """An M-step, up to a model that is ready to score."""
    means = first / occupancy[:, None]
    if second.ndim == 2:
        spreads = np.maximum(second / occupancy[:, None] - means**2, 1e-6)
    else:
        spreads = second / occupancy[:, None, None] - means[:, :, None] * means[:, None]
        spreads += 1e-6 * np.eye(means.shape[1])
    return prepare(occupancy / occupancy.sum(), means, spreads)


def sample(gmm: Any, n: int) -> Array:
    out, full = np.empty((n, gmm.n_features)), isinstance(gmm, gmmrs.FullGmm)
    roots = np.linalg.cholesky(gmm.covariances) if full else np.sqrt(gmm.variances)

    def fill(rows: Array) -> None:
        rng = np.random.default_rng(list(os.urandom(4)))
        labels = rng.choice(gmm.n_components, len(rows), p=gmm.weights)
        rng.standard_normal(out=rows)
        if full:
            for k, root in enumerate(roots):
                rows[labels == k] = rows[labels == k] @ root.T
        else:
            rows *= roots[labels]
        rows += gmm.means[labels]

    list(POOL.map(fill, np.array_split(out, max(1, out.size >> 18))))
    return out


def merge(gmm: Any, target: int) -> Array:
    """Greedy merging of a diagonal model, with the pair costs kept between steps."""
    w, means, variances = (np.array(part) for part in (gmm.weights, gmm.means, gmm.variances))
    spreads, alive = w * np.log(variances).sum(1), np.ones(len(w), bool)

    def merged(i: int, others: Any) -> tuple[Array, Array, Array]:
        share = (w[others] / (w[i] + w[others]))[..., None]
        gaps = means[others] - means[i]
        pooled = variances[i] + share * (variances[others] - variances[i] + (1 - share) * gaps**2)
        return pooled, means[i] + share * gaps, (w[i] + w[others]) * np.log(pooled).sum(-1)

    costs = np.full((len(w), len(w)), np.inf)
    for i in range(1, len(w)):
        costs[i, :i] = costs[:i, i] = merged(i, slice(i))[2] - spreads[i] - spreads[:i]
    partners = costs.argmin(1)
    for _ in range(len(w) - target):
        i = costs[np.arange(len(w)), partners].argmin()
        j = partners[i]
        variances[i], means[i], spreads[i] = merged(i, j)
        w[i], alive[[i, j]] = w[i] + w[j], False
        costs[j] = costs[:, j] = np.inf
        costs[i, alive] = costs[alive, i] = merged(i, alive)[2] - spreads[i] - spreads[alive]
        alive[i] = True
        stale = alive & np.isin(partners, [i, j])
        partners[stale] = costs[stale].argmin(1)
    return means[alive]


def cgmm(stft: Array, iterations: int = 20) -> Array:
    """The posteriors of a two-source CGMM, with all frequencies in each matrix product."""
    y = np.ascontiguousarray(stft.transpose(1, 0, 2))[None]
    m, adjoint = y.shape[2], y.conj().swapaxes(2, 3)
    covariances = np.concatenate([y @ adjoint, np.broadcast_to(np.eye(m), (*y.shape[:2], m, m))])
    weights = np.ones((2, 1, 1))
    for _ in range(iterations + 1):
        scales = (adjoint.swapaxes(2, 3) * (np.linalg.inv(covariances) @ y)).real.sum(2)
        scores = np.log(weights) - m * np.log(scales) - np.linalg.slogdet(covariances)[1][..., None]
        shares = np.exp(scores - scores.max(0))
        shares /= shares.sum(0)
        covariances, weights = (
            y * (shares / scales)[:, :, None] @ adjoint,
            shares.mean(2)[..., None],
        )
    return shares
