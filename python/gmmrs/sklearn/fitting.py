"""scikit-learn's settings as a `Trainer`'s, and a `History` as scikit-learn's news of a fit."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._base.arrays import Doubles, Floats
from .._base.errors import CollapseError
from ..models.gmm import DiagGmm, FullGmm, Gmm
from ..models.history import History
from ..training.trainer import Trainer

_INITS = {
    "kmeans": "kmeans++",
    "k-means++": "spread-rows",
    "random_from_data": "rows",
    "random": "posteriors",
}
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


def make_trainer(estimator: Any, **settings: Any) -> Trainer:
    """A trainer with the settings that both estimators have, and with these."""
    shared = {
        "init": _INITS[estimator.init_params],
        "max_iter": estimator.max_iter,
        "tol": number(estimator.tol),
        "restarts": 1 if "init" in settings else estimator.n_init,
        "seed": draw_seed(estimator),
        "missing": estimator.missing,
        "progress": False,
        "warn": False,
    }
    return Trainer(estimator.n_components, estimator.covariance_type, **(shared | settings))


def fit(
    estimator: Any, rows: Floats, weights: Doubles | None, settings: dict[str, Any]
) -> DiagGmm | FullGmm:
    """The trainer's fit. With `resume`, its history is cut down to the iterations of this call."""
    earlier = history_of(settings["init"]) if settings.get("resume") else History()
    settings = settings | {"max_iter": earlier.n_iter + estimator.max_iter}
    if estimator.verbose:
        restarts = 1 if "init" in settings else estimator.n_init
        settings["callback"] = _Printer(estimator, earlier, restarts)
    with explaining_collapse():
        gmm = make_trainer(estimator, **settings).fit(rows, weights)
    return gmm.with_history(_since(earlier, history_of(gmm)))


@contextmanager
def explaining_collapse() -> Iterator[None]:
    try:
        yield
    except CollapseError as error:
        raise CollapseError(_COLLAPSED) from error


def warn_about(estimator: Any, gmm: Gmm) -> None:
    history = history_of(gmm)
    messages = list(history.doubts)
    if not history.converged and estimator.max_iter > 0:
        messages.append(_NOT_CONVERGED)
    for message in messages:
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def history_of(gmm: Gmm) -> History:
    return gmm.history or History()


def lower_bounds(history: History) -> list[float]:
    """scikit-learn's curve: the variational bound, or else the likelihood before each step."""
    if history.lower_bound:
        return history.lower_bound
    if history.start_log_likelihood is None:
        return history.log_likelihood
    return [history.start_log_likelihood, *history.log_likelihood][:-1]


def earlier_bounds(estimator: Any) -> list[float]:
    """The curve of the last call, against which a warm start measures its first change."""
    curve = getattr(estimator, "lower_bounds_", [])
    last = getattr(estimator, "lower_bound_", -math.inf)
    # scikit-learn's own bounds for a tied variational model are arrays of one value.
    bounds = np.hstack([*curve[:-1], last]).astype(float)
    return [bound for bound in bounds.tolist() if math.isfinite(bound)]


def draw_seed(estimator: Any) -> int:
    random = check_random_state(estimator.random_state)
    return int(random.randint(2**63 - 1, dtype=np.int64))


def number(setting: float | str) -> float | None:
    """The setting, or `None` for "auto"."""
    return None if isinstance(setting, str) else float(setting)


def _since(earlier: History, history: History) -> History:
    """The part of a resumed history that came after `earlier`."""
    curve = [history.start_log_likelihood, *history.log_likelihood]
    return replace(
        history,
        start_log_likelihood=curve[earlier.n_iter],
        log_likelihood=history.log_likelihood[earlier.n_iter :],
        lower_bound=history.lower_bound[len(earlier.lower_bound) :],
    )


class _Printer:
    """A callback that has scikit-learn print what `verbose` asks for."""

    def __init__(self, estimator: Any, earlier: History, restarts: int) -> None:
        self._estimator = estimator
        self._earlier = earlier
        self._restarts = restarts
        estimator._print_verbose_msg_init_beg(0)

    def __call__(self, gmm: Gmm) -> None:
        history = history_of(gmm)
        n_iter = history.n_iter - self._earlier.n_iter
        *_, before, last = -math.inf, *lower_bounds(history)
        self._estimator._print_verbose_msg_iter_end(n_iter, last - before)
        if history.converged or n_iter == self._estimator.max_iter:
            self._estimator._print_verbose_msg_init_end(last, history.converged)
            if history.restart + 1 < self._restarts:
                self._estimator._print_verbose_msg_init_beg(history.restart + 1)
