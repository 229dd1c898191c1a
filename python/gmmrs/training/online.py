"""The state of online EM between batches. The step itself is in Rust."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Data, Doubles, Floats
from .._base.records import public
from ..data.dataset import DataLike
from ..models.gmm import Gmm
from ..models.history import History, Repairs
from ..models.stats import Stats
from .opening import open_source
from .reservoir import Reservoir
from .settings import Settings

# The reservoir holds up to this many times the rows that a sound start needs.
_RESERVOIR_SIZE = 16
# A fit to the reservoir is tried once the batches have fallen short by this much for each row so
# far, in nats. It is about the least gain that a fit to so few rows could show.
_SHORTFALL = 0.05
# Rows enough to show each column's ties.
_WITNESSES = 4096

_Fit = Callable[[Floats, Doubles | None], Gmm]


@public
@dataclass(frozen=True)
class OnlineState:
    """What the batches so far have taught a `Trainer`. A batch that fails leaves it as it was.

    Steps cannot move a component to a cluster that comes late. So a state that starts from nothing
    keeps a reservoir of rows. It fits those anew each time they double until they are enough, and
    after that whenever the batches score clearly below the earlier ones.
    """

    model: Gmm | None = None
    seen: tuple[float, int] | None = None
    """The weight and the number of the rows behind a first model, if they are known."""
    stats: Stats | None = None
    floors: list[float] | None = None
    reservoir: Reservoir | None = None
    witnesses: Floats | None = None
    """Some rows of the last fit, which show how finely the columns were recorded."""
    n_fitted: int = 0
    """How many rows there had been at the last fit."""
    shortfall: float = 0.0
    """Σ weight × how far the batches since then have scored below the running mean."""
    is_sorted: bool = False
    """Whether the order of the rows has misled the steps. They then forget nothing."""
    _resolution: _core.Resolution | None = field(default=None, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        public_fields = (each.name for each in fields(self) if not each.name.startswith("_"))
        return {name: getattr(self, name) for name in public_fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # 0.1.0 kept only a stream's first rows.
        if early := state.pop("early", None):
            rows, weights, state["n_fitted"] = early
            state["reservoir"] = Reservoir().plus(Data(rows, weights), len(rows))
        self.__init__(**state)  # type: ignore[misc]

    def _after(
        self,
        settings: Settings,
        fit: _Fit,
        data: DataLike,
        weights: ArrayLike | None,
        decay: float | None,
    ) -> OnlineState:
        """The state after one more batch. `fit` makes a model from rows and weights."""
        if decay is not None and not 0 <= decay <= 1:
            raise ValueError(f"decay must be from 0 to 1, not {decay}")
        if settings.remove_starved:
            raise ValueError("partial_fit cannot remove components, which a later batch may need")
        if settings.checkpoint is not None:
            raise ValueError("partial_fit keeps no checkpoint; pickle the Trainer instead")
        source = open_source(data, weights, like=self.model, missing=settings.missing)
        batch = source.for_core()
        if not isinstance(batch, Data):
            raise ValueError("this batch is not held in memory; use fit, or smaller batches")
        if source.is_complex:
            raise ValueError("partial_fit takes real rows; for complex ones, add up `accumulate`")
        if self.model is None:
            gmm = fit(batch.rows, batch.weights).with_feature_names(source.feature_names)
            first = _fitted(gmm, batch, Reservoir().plus(batch, _capacity(gmm)))
            # Labels to start from are those of this batch, and could start no later fit.
            return first if settings.partition is None else replace(first, reservoir=None)
        if source.missing and np.isnan(batch.rows).all():
            return self

        # Stepping first checks the batch, and numbers a faulty row within it.
        stepped = self._stepped(settings, self.model, batch, decay)
        if self.reservoir is None:
            return stepped
        reservoir = self.reservoir.plus(batch, _capacity(self.model))
        stepped = replace(stepped, reservoir=reservoir)
        enough = _core.enough_rows(self.model._native)
        if self.n_fitted < enough and reservoir.n_seen >= min(2 * self.n_fitted, enough):
            return stepped._refitted(fit, reservoir)
        assert stepped.stats is not None
        # A decay is asked for in order to forget, which the reservoir would undo.
        if decay is None and stepped.shortfall > _SHORTFALL * stepped.stats.weight:
            return stepped._challenged(fit, reservoir)
        return stepped

    def _stepped(
        self, settings: Settings, model: Gmm, batch: Data, decay: float | None
    ) -> OnlineState:
        structure = settings.structure(model)
        native = model._native.with_structure(structure)
        prior = settings.prior
        if prior is not None and prior.model is None and settings.start is not None:
            start = Gmm._wrap(settings.start._native.with_structure(structure))
            settings = replace(settings, prior=replace(prior, model=start))
        fresh = native.accumulate(batch, None)
        running = self._running(settings, native, fresh.totals)

        resolution = self._resolution
        if resolution is None and self.witnesses is not None and settings.reg_covar is None:
            resolution = _core.Resolution(Data(self.witnesses))
        before = {
            "model": native,
            "stats": running,
            "floors": self.floors,
            "resolution": resolution,
            "n_rows": running.totals.n_rows + fresh.totals.n_rows,
            "frozen": settings.frozen,
        }
        if decay is None and self.is_sorted:
            decay = 1.0
        after = _core.online_step(settings, before, fresh, decay)

        reached = fresh.totals.log_likelihood / fresh.totals.weight
        history = History([reached], repairs=Repairs._from_fields(after["repairs"]))
        usual = running.totals.log_likelihood / (running.totals.weight or 1.0)
        return replace(
            self,
            model=Gmm._wrap(after["model"], model.feature_names, history),
            stats=Stats._wrap(after["stats"]),
            floors=after["floors"],
            shortfall=max(0.0, self.shortfall + fresh.totals.weight * (usual - reached)),
            _resolution=resolution,
        )

    def _running(self, settings: Settings, model: _core.Gmm, batch: _core.Totals) -> _core.Stats:
        if self.stats is not None:
            return self.stats._native
        if settings.prior is not None:
            return model.empty_stats()
        # A model of unknown origin counts for just enough rows to survive a small batch.
        enough = _core.enough_rows(model)
        seen = self.seen or (enough * batch.weight / max(batch.n_rows, 1), enough)
        return _core.implied_stats(settings, model, *seen)

    def _refitted(self, fit: _Fit, reservoir: Reservoir) -> OnlineState:
        assert self.model is not None
        data = reservoir.data()
        gmm = fit(data.rows, data.weights).with_feature_names(self.model.feature_names)
        return replace(_fitted(gmm, data, reservoir), is_sorted=self.is_sorted)

    def _challenged(self, fit: _Fit, reservoir: Reservoir) -> OnlineState:
        """A fit to the reservoir, if it is better there by more than fitting noise explains."""
        challenger = self._refitted(fit, reservoir)
        assert self.model is not None and challenger.model is not None
        data = reservoir.data()
        new = challenger.model.mean_log_likelihood(data.rows, data.weights, missing=True)
        old = self.model.mean_log_likelihood(data.rows, data.weights, missing=True)
        if (new - old) * len(data.rows) > challenger.model.n_parameters:
            return replace(challenger, is_sorted=True)
        return replace(self, shortfall=0.0)


def _capacity(gmm: Gmm) -> int:
    return _RESERVOIR_SIZE * _core.enough_rows(gmm._native)


def _fitted(gmm: Gmm, data: Data, reservoir: Reservoir) -> OnlineState:
    """The state whose model was fitted to `data`, which stands for all that the reservoir saw."""
    stats = gmm.accumulate(data.rows, data.weights, missing=True)
    stats = Stats._wrap(_core.scaled_up(stats._native, reservoir.n_seen / len(data.rows)))
    witnesses = data.rows[:: -(-len(data.rows) // _WITNESSES)].copy()
    return OnlineState(
        gmm, stats=stats, reservoir=reservoir, witnesses=witnesses, n_fitted=reservoir.n_seen
    )
