"""The state of online EM between batches. The step itself is in Rust."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Data, Doubles, Floats
from .._base.records import NamedFields, public
from ..data.dataset import DataLike
from ..models.gmm import Gmm
from ..models.history import History, Repairs
from ..models.stats import Stats
from .settings import Settings
from .sources import open_source

DECAY = 0.7
"""Batch t takes a step of t ** -DECAY. Online EM converges for any value above 0.5, up to 1."""

_Fit = Callable[[Floats, Doubles], Gmm]


@public
@dataclass(frozen=True)
class OnlineState(NamedFields):
    """What the batches so far have taught a `Trainer`. A batch that fails leaves it as it was.

    A model fitted to a few rows has narrow components that never recover. So a state that starts
    from nothing keeps its rows until there are enough, and fits them anew each time they double.
    """

    model: Gmm | None = None
    seen: tuple[float, int] | None = None
    """The weight and the number of the rows behind a first model, if they are known."""
    stats: Stats | None = None
    floors: list[float] | None = None
    early: tuple[Floats, Doubles, int] | None = None
    """The first rows, their weights, and how many of them were there at the last fit."""

    def _after(
        self, settings: Settings, fit: _Fit, data: DataLike, weights: ArrayLike | None, decay: float
    ) -> OnlineState:
        """The state after one more batch. `fit` makes a model from the early rows."""
        if not 0 <= decay <= 1:
            raise ValueError(f"decay must be from 0 to 1, not {decay}")
        if settings.remove_starved:
            raise ValueError("partial_fit cannot remove components, which a later batch may need")
        source = open_source(data, weights, like=self.model)
        batch = source.for_core()
        if not isinstance(batch, Data):
            raise ValueError("this batch is not held in memory; use fit, or pass it in blocks")
        if source.is_complex:
            raise ValueError("partial_fit takes real rows; for complex ones, add up `accumulate`")
        if self.model is None:
            return _fitted(fit, batch.rows, _weights(batch), source.feature_names)
        # Stepping first checks the batch, and numbers a faulty row within it.
        stepped = self._stepped(settings, self.model, batch, decay)
        if self.early is None:
            return stepped
        early_rows, early_weights, n_fitted = self.early
        rows = np.vstack([early_rows, batch.rows])
        shares = np.hstack([early_weights, _weights(batch)])
        if len(rows) < min(2 * n_fitted, _core.settling_rows(self.model._native)):
            return replace(stepped, early=(rows, shares, n_fitted))
        return _fitted(fit, rows, shares, self.model.feature_names)

    def _stepped(self, settings: Settings, model: Gmm, batch: Data, decay: float) -> OnlineState:
        structure = settings.structure(model)
        native = model._native.with_structure(structure)
        prior = settings.prior
        if prior is not None and prior.model is None and settings.start is not None:
            start = Gmm._wrap(settings.start._native.with_structure(structure))
            settings = replace(settings, prior=replace(prior, model=start))
        fresh = native.accumulate(batch, None)
        totals = fresh.totals
        if self.stats is not None:
            running = self.stats._native
        elif prior is not None:
            running = _core.Stats.empty(native)
        else:
            # A model of unknown origin counts for just enough rows to survive a small batch.
            enough = _core.settling_rows(native)
            seen = self.seen or (enough * totals.weight / max(totals.n_rows, 1), enough)
            running = _core.implied_stats(settings, native, *seen)
        step = _core.online_step(settings, self.floors, native, running, fresh, decay)
        reached = totals.log_likelihood / totals.weight
        history = History([reached], repairs=Repairs._from_fields(step["repairs"]))
        stepped = Gmm._wrap(step["model"], model.feature_names, history)
        return OnlineState(stepped, stats=Stats._wrap(step["stats"]), floors=step["floors"])


def _weights(batch: Data) -> Doubles:
    return np.ones(len(batch.rows)) if batch.weights is None else batch.weights


def _fitted(
    fit: _Fit, rows: Floats, weights: Doubles, names: tuple[str, ...] | None
) -> OnlineState:
    gmm = fit(rows, weights)
    enough = len(rows) >= _core.settling_rows(gmm._native)
    # The copies are for callers who fill one buffer again and again.
    early = None if enough else (rows.copy(), weights.copy(), len(rows))
    stats = gmm.accumulate(rows, weights)
    return OnlineState(gmm.with_feature_names(names), stats=stats, early=early)
