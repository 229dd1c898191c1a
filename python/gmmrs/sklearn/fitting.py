"""scikit-learn's settings, carried out by `Trainer`."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._base.arrays import Data, as_data
from .._base.errors import CollapseError
from ..models.gmm import Gmm, build
from ..models.history import History
from ..training.online import OnlineState
from ..training.settings import Callback
from ..training.trainer import Trainer
from .attributes import covariances_from_precisions, expanded

# Programs filter on these two messages, so they are scikit-learn's own.
_NOT_CONVERGED = (
    "Best performing initialization did not converge. Try different init parameters, "
    "or increase max_iter, tol, or check for degenerate data."
)
_COLLAPSED = (
    "Fitting the mixture model failed because some components have ill-defined empirical "
    "covariance (for instance caused by singleton or collapsed samples). Try to decrease the "
    "number of components, increase reg_covar, or scale the input data."
)


class Resumed(NamedTuple):
    """Where the last call left off."""

    model: Gmm
    curve: Sequence[float]


def make_trainer(estimator: Any, start: Gmm | None = None, **settings: Any) -> Trainer:
    """A trainer with the estimator's settings, of which `settings` override any."""
    given = {
        "init": "kmeans++" if start is None else start,
        "max_iter": estimator.max_iter,
        "tol": _number(estimator.tol),
        "reg_covar": _number(estimator.reg_covar),
        **settings,
    }
    return Trainer(
        estimator.n_components if start is None else None,
        estimator.covariance_type,
        progress=False,
        warn=False,
        **given,
    )


def fit(estimator: Any, rows: Any, weights: Any, resumed: Gmm | None) -> Gmm:
    curve = [float(value) for value in getattr(estimator, "lower_bounds_", [])]
    return best_fit(estimator, as_data(rows, weights), Resumed(resumed, curve) if resumed else None)


def online_step(estimator: Any, online: OnlineState, rows: Any, weights: Any) -> OnlineState:
    if online.model is None and all(part is not None for part in _given_parts(estimator)):
        online = OnlineState(first_model(estimator, as_data(rows, weights), seed=0))
    settings = make_trainer(estimator).settings
    return online._after(settings, lambda x, w: fit(estimator, x, w, None), rows, weights, None)


def lower_bounds(gmm: Gmm) -> list[float]:
    history = history_of(gmm)
    if history.start_log_likelihood is None:
        return history.log_likelihood
    return [history.start_log_likelihood, *history.log_likelihood[:-1]]


def best_fit(estimator: Any, data: Data, resumed: Resumed | None = None) -> Gmm:
    """The most likely of `n_init` fits, or the one fit that continues from `resumed`."""
    random = check_random_state(estimator.random_state)
    best = None
    for attempt in range(1 if resumed else estimator.n_init):
        estimator._print_verbose_msg_init_beg(attempt)
        try:
            gmm = _one_fit(estimator, data, resumed, int(random.randint(2**63 - 1, dtype=np.int64)))
        except CollapseError as error:
            raise ValueError(f'{_COLLAPSED} reg_covar="auto" avoids this.') from error
        if estimator.max_iter > 0:
            estimator._print_verbose_msg_init_end(lower_bound(gmm), history_of(gmm).converged)
        if best is None or lower_bound(gmm) > lower_bound(best):
            best = gmm
    assert best is not None
    return best


def warn_about(estimator: Any, gmm: Gmm) -> None:
    history = history_of(gmm)
    messages = list(history.doubts)
    if not history.converged and estimator.max_iter > 0:
        messages.append(_NOT_CONVERGED)
    for message in messages:
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def history_of(gmm: Gmm) -> History:
    return gmm.history or History()


def lower_bound(gmm: Gmm) -> float:
    curve = lower_bounds(gmm)
    return curve[-1] if curve else -math.inf


def draw_seed(estimator: Any) -> int:
    random = check_random_state(estimator.random_state)
    return int(random.randint(2**63 - 1, dtype=np.int64))


def _number(setting: float | str) -> float | None:
    return None if isinstance(setting, str) else float(setting)


def _given_parts(estimator: Any) -> list[Any]:
    return [estimator.weights_init, estimator.means_init, estimator.precisions_init]


def _one_fit(estimator: Any, data: Data, resumed: Resumed | None, seed: int) -> Gmm:
    start = resumed.model if resumed else first_model(estimator, data, seed)
    watcher = _Watcher(estimator, data, resumed.curve if resumed else [])
    settings: dict[str, Any] = {"seed": seed, "callback": watcher.callback()}
    if start is not None:
        # A start that was drawn at random deserves the same search as the default one.
        drawn = resumed is None and all(part is None for part in _given_parts(estimator))
        settings["search"] = drawn and _number(estimator.tol) is None
        if _number(estimator.reg_covar) == 0 and start.covariance in ("diag", "spherical"):
            # In scikit-learn, rounding error keeps a variance that collapses during EM above zero.
            settings["variance_floor"] = (np.finfo(float).eps * np.abs(start.means).max(0)) ** 2
    gmm = make_trainer(estimator, start, **settings).fit(data.rows, data.weights)
    if watcher.converged:
        return Gmm._wrap(gmm._native, history=replace(history_of(gmm), converged=True))
    return gmm


def first_model(estimator: Any, data: Data, seed: int) -> Gmm | None:
    """The first model, or `None` if that is the trainer's own."""
    kind, given = estimator.covariance_type, _given_parts(estimator)
    if estimator.init_params == "kmeans" and all(part is None for part in given):
        return None
    if given[2] is not None:
        shape = (estimator.n_components, data[0].shape[1])
        given[2] = covariances_from_precisions(expanded(kind, "precisions_init", given[2], shape))
    if any(part is None for part in given):
        # Covariances that are about to be replaced must not fail for want of a floor.
        floor = {} if given[2] is None else {"reg_covar": None}
        names = {"kmeans": "kmeans++", "k-means++": "spread-rows", "random_from_data": "rows"}
        init = names.get(estimator.init_params, "posteriors")
        trainer = make_trainer(estimator, init=init, seed=seed, max_iter=0, search=False, **floor)
        drawn = trainer.fit(data.rows, data.weights)
        pairs = zip(given, drawn._parameters, strict=True)
        given = [own if part is None else part for part, own in pairs]
    return Gmm._wrap(build(kind, None, *given))


class _Watcher:
    """Prints progress, and lets the stopping rule see the `earlier` steps of a warm start."""

    def __init__(self, estimator: Any, data: Data, earlier: Sequence[float]) -> None:
        self.estimator, self.data, self.earlier = estimator, data, earlier
        self.converged = False

    def callback(self) -> Callback | None:
        return self._after_step if self.earlier or self.estimator.verbose else None

    def _after_step(self, gmm: Gmm) -> bool:
        history, tol = history_of(gmm), _number(self.estimator.tol)
        curve = [-math.inf, *self.earlier, *lower_bounds(gmm)]
        change = curve[-1] - curve[-2]
        self.estimator._print_verbose_msg_iter_end(history.n_iter, change)
        if tol is not None:
            self.converged = abs(change) < tol
        return self.converged


def totals(data: Data) -> tuple[float, int]:
    """The total weight, and how many rows have any."""
    rows, weights = data.rows, data.weights
    if weights is None:
        return len(rows), len(rows)
    with np.errstate(over="ignore"):
        return float(weights.sum()), int(np.count_nonzero(weights))
