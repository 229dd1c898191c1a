"""The state of online EM between batches. The step itself is in Rust."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Data, Doubles, Floats
from ..data.dataset import DataLike
from ..models.gmm import Gmm
from ..models.history import History, Repairs
from ..models.stats import Stats
from .sources import open_source

if TYPE_CHECKING:
    from .trainer import Trainer

DECAY = 0.7
"""Batch t takes a step of t ** -DECAY. Online EM converges for any value above 0.5, up to 1."""


class _Early(NamedTuple):
    """A stream's first rows, of which `fitted` were there at the last fit."""

    rows: Floats
    weights: Doubles
    fitted: int


@dataclass(frozen=True)
class Stream:
    """What the batches so far have taught. A batch that fails leaves it as it was.

    A model fitted to a few rows has narrow components that never recover. So a stream that starts
    from nothing keeps its rows until there are enough, and fits them anew each time they double.
    """

    model: Gmm | None = None
    seen: tuple[float, int] | None = None
    """The weight and the number of the rows behind a first model, if they are known."""
    stats: Stats | None = None
    floors: list[float] | None = None
    early: _Early | None = None

    def after(
        self,
        trainer: "Trainer",
        fit: Callable[[Floats, Doubles], Gmm],
        data: DataLike,
        weights: ArrayLike | None,
        decay: float = DECAY,
    ) -> "Stream":
        """The stream after one more batch. `fit` makes a model from the early rows."""
        if not 0 <= decay <= 1:
            raise ValueError(f"decay must be from 0 to 1, not {decay}")
        source = open_source(data, weights, like=self.model)
        batch = source.for_core()
        if not isinstance(batch, tuple):
            raise ValueError("this batch is not held in memory; use fit, or pass it in blocks")
        if source.is_complex:
            raise ValueError("partial_fit takes real rows; for complex ones, add up `accumulate`")
        if self.model is None:
            rows, given = batch
            early = _Early(rows, np.ones(len(rows)) if given is None else given, 0)
            return _fitted(fit, early, source.feature_names)
        # Stepping first checks the batch, and numbers a faulty row within it.
        stepped = self._stepped(trainer, self.model, batch, decay)
        if self.early is None:
            return stepped
        early = _joined(self.early, batch)
        if len(early.rows) < min(2 * early.fitted, _core.settling_rows(self.model._native)):
            return replace(stepped, early=early)
        return _fitted(fit, early, self.model.feature_names)

    def _stepped(self, trainer: "Trainer", model: Gmm, batch: Data, decay: float) -> "Stream":
        rule, native = (
            trainer._settings.rule,
            model._native.with_structure(trainer._structure(model)),
        )
        if rule.prior is not None and rule.prior.model is None and trainer._start is not None:
            start = Gmm._wrap(trainer._start._native.with_structure(native.structure))
            rule = replace(rule, prior=replace(rule.prior, model=start))
        fresh = native.accumulate(batch, None)
        log_likelihood, weight, rows = fresh.totals
        if self.stats is not None:
            running = self.stats._native
        elif rule.prior is not None:
            running = _core.Stats.empty(native)
        else:
            # A model of unknown origin counts for just enough rows to survive a small batch.
            enough = _core.settling_rows(native)
            seen = self.seen or (enough * weight / max(rows, 1), enough)
            running = _core.implied_stats(rule, native, *seen)
        native, running, floors, repairs = _core.online_step(
            rule, self.floors, native, running, fresh, decay
        )
        history = History([log_likelihood / weight], repairs=Repairs._from_fields(repairs))
        stepped = Gmm._wrap(native, model.feature_names, history)
        return Stream(stepped, stats=Stats._wrap(running), floors=floors)


def _joined(early: _Early, batch: Data) -> _Early:
    rows, given = batch
    weights = np.ones(len(rows)) if given is None else given
    return _Early(np.vstack([early.rows, rows]), np.hstack([early.weights, weights]), early.fitted)


def _fitted(
    fit: Callable[[Floats, Doubles], Gmm], early: _Early, names: tuple[str, ...] | None
) -> Stream:
    rows, weights, _ = early
    gmm = fit(rows, weights)
    enough = len(rows) >= _core.settling_rows(gmm._native)
    # The copies are for callers who fill one buffer again and again.
    kept = None if enough else _Early(rows.copy(), weights.copy(), len(rows))
    named = Gmm._wrap(gmm._native, names, gmm.history)
    return Stream(named, stats=gmm.accumulate(rows, weights), early=kept)
