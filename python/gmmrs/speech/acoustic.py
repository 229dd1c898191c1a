"""Acoustic models: one diagonal mixture for each pdf."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import (
    Floats,
    Indices,
    Selection,
    SelectionLike,
    as_count,
    as_data,
    as_doubles,
    as_indices,
    as_posteriors,
    as_rows,
    as_seed,
    as_selection,
    frozen,
)
from .._base.records import Record, Saveable
from ..models.gmm import DiagGmm, Gmm
from ..models.history import Repairs
from ..models.stats import Stats
from ..models.update import UpdateRule
from .acoustic_stats import AmStats
from .transitions import TransitionModel

# Kaldi's least occupancy, with the floor that follows the data's units.
_DEFAULT_RULE = UpdateRule(min_occupancy=10.0)


class _PowerRule(NamedTuple):
    total: int
    power: float
    min_count: float


class AmDiagGmm(Saveable):
    """A sequence of `DiagGmm`s of one width, indexed by pdf-id. Each has its own size.

    `transitions` is the transition model of a Kaldi `.mdl` file, which is carried along.
    """

    feature_names = None
    is_complex = False

    def __init__(self, pdfs: Iterable[DiagGmm], transitions: TransitionModel | None = None) -> None:
        listed = list(pdfs)
        for index, pdf in enumerate(listed):
            if not isinstance(pdf, DiagGmm):
                raise ValueError(f"pdf {index} must be a DiagGmm, not a {type(pdf).__name__}")
        self._adopt(_core.AmDiagGmm([pdf.to_diag()._native for pdf in listed]), transitions)

    def _adopt(self, native: _core.AmDiagGmm, transitions: TransitionModel | None) -> None:
        self._native = native
        self._transitions = transitions
        self._sizes = frozen(np.array(native.sizes()))
        if transitions is not None and transitions.n_pdfs > len(self):
            raise ValueError(f"the transitions need {transitions.n_pdfs} pdfs, not {len(self)}")

    @classmethod
    def _wrap(cls, native: _core.AmDiagGmm, transitions: TransitionModel | None = None) -> Self:
        model = cls.__new__(cls)
        model._adopt(native, transitions)
        return model

    @classmethod
    def from_pooled(
        cls,
        sizes: ArrayLike,
        weights: ArrayLike,
        means: ArrayLike,
        variances: ArrayLike,
        transitions: TransitionModel | None = None,
    ) -> Self:
        """The model of every pdf's Gaussians end to end, of which each pdf has its size."""
        counts = as_indices(sizes, "sizes").ravel()
        centres = as_doubles(means, "means", 2)
        spreads = as_doubles(variances, "variances", 2)
        if (counts < 1).any() or centres.shape != spreads.shape:
            raise ValueError("each pdf needs a Gaussian, and each mean its variance")
        shares = as_doubles(weights, "weights", 1)
        native = _core.AmDiagGmm.from_pooled(counts.tolist(), shares, centres, spreads)
        return cls._wrap(native, transitions)

    @cached_property
    def pdfs(self) -> tuple[DiagGmm, ...]:
        return tuple(cast(DiagGmm, Gmm._wrap(pdf)) for pdf in self._native.pdfs())

    @cached_property
    def gaussians(self) -> DiagGmm:
        """Every pdf's Gaussians end to end, so with weights that sum to the number of pdfs."""
        return cast(DiagGmm, Gmm._wrap(self._native.pooled()))

    @property
    def sizes(self) -> Indices:
        """The number of Gaussians of each pdf."""
        return self._sizes

    @property
    def transitions(self) -> TransitionModel | None:
        return self._transitions

    @property
    def n_pdfs(self) -> int:
        return len(self._sizes)

    @property
    def n_gaussians(self) -> int:
        return int(self._sizes.sum())

    @property
    def n_features(self) -> int:
        return self._native.n_features

    def __len__(self) -> int:
        return self.n_pdfs

    def __getitem__(self, pdf: int) -> DiagGmm:
        return self.pdfs[pdf]

    def __iter__(self) -> Iterator[DiagGmm]:
        return iter(self.pdfs)

    def with_transitions(self, transitions: TransitionModel | None) -> Self:
        return self._wrap(self._native, transitions)

    def log_likelihood(self, x: ArrayLike) -> Floats:
        """The log-likelihood of each frame under each pdf: (N, pdfs)."""
        return self._native.log_likelihood(as_rows(x, self.n_features))

    def accumulate(
        self,
        x: ArrayLike,
        pdfs: SelectionLike,
        posteriors: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        transition_ids: bool = False,
    ) -> AmStats:
        """The statistics of frames, given one pdf for each, or lists of pdfs with `posteriors`.

        With `transition_ids`, `pdfs` holds those instead, and the transitions are counted too.
        """
        total = AmAccumulator(self, transition_ids=transition_ids)
        total.add(x, pdfs, posteriors, weights=weights)
        return total.finish()

    def update(self, stats: AmStats, rule: UpdateRule = _DEFAULT_RULE) -> tuple[Self, Repairs]:
        """The next model, by ML or with a `rule.prior` by MAP, and what had to be repaired.

        By default, a Gaussian with 10 frames or fewer keeps its mean and variances.
        """
        if not np.array_equal(stats.sizes, self._sizes):
            raise ValueError("the statistics are of a model with other pdfs")
        stats.gaussians._require(rule.update)
        native, repairs = self._native.update(rule, stats.gaussians._native)
        return self._wrap(native, self._transitions), Repairs._from_fields(repairs)

    def objective_gain(self, updated: Self, stats: AmStats, repairs: Repairs) -> float:
        """How much EM's objective rose in the `update` that gave `updated` and `repairs`."""
        removed = sorted(repairs.removed)
        return self._native.objective_gain(updated._native, stats.gaussians._native, removed)

    def mix_up(
        self,
        n_gaussians: int,
        occupancy: ArrayLike,
        *,
        power: float = 0.2,
        min_count: float = 20.0,
        perturb: float = 0.01,
        seed: int | None = 0,
    ) -> Self:
        """Splits each pdf that has less than its share of `n_gaussians`.

        Shares follow each pdf's `occupancy` to the `power`, but leave each Gaussian more than
        `min_count` frames.
        """
        rule = _PowerRule(as_count(n_gaussians, "n_gaussians"), power, min_count)
        native = self._native.mix_up(_listed(occupancy), rule, perturb, as_seed(seed))
        return self._wrap(native, self._transitions)

    def mix_down(
        self, n_gaussians: int, occupancy: ArrayLike, *, power: float = 0.2, min_count: float = 20.0
    ) -> Self:
        """Merges each pdf that has more than its share of `n_gaussians`. See `mix_up`."""
        rule = _PowerRule(as_count(n_gaussians, "n_gaussians"), power, min_count)
        return self._wrap(self._native.mix_down(_listed(occupancy), rule), self._transitions)

    def __repr__(self) -> str:
        sizes = f"n_pdfs={self.n_pdfs}, n_gaussians={self.n_gaussians}"
        return f"<AmDiagGmm {sizes}, n_features={self.n_features}>"

    def _to_record(self) -> Record:
        fields, arrays = self._transitions._to_record() if self._transitions else ({}, {})
        return Record(fields, {**arrays, "sizes": self._sizes, **self._native.parameters()})

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        transitions = TransitionModel._from_record(record) if "topology" in record.fields else None
        arrays = {name: record.arrays[name] for name in ("sizes", "weights", "means", "variances")}
        return cls.from_pooled(**arrays, transitions=transitions)


class AmAccumulator:
    """Adds up `AmDiagGmm.accumulate` over many batches in place, where `+` would copy each sum."""

    def __init__(self, model: AmDiagGmm, *, transition_ids: bool = False) -> None:
        if transition_ids and model.transitions is None:
            raise ValueError("the model has no transition model, and so no transition-ids")
        self._model = model
        self._total = _core.AmTotal(model._native)
        self._transitions = model.transitions if transition_ids else None
        self._counts = np.zeros(len(self._transitions.pdfs) if self._transitions else 0)

    def add(
        self,
        x: ArrayLike,
        pdfs: SelectionLike,
        posteriors: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
    ) -> None:
        data = as_data(x, weights, self._model.n_features)
        lists = as_selection(pdfs)
        shares = as_posteriors(posteriors)
        if self._transitions is None:
            self._total.add(data, lists, shares)
            return
        ids, bounds = lists
        self._total.add(data, Selection(self._transitions.pdfs_of(ids), bounds), shares)
        if data.weights is not None:
            each = np.repeat(data.weights, bounds if isinstance(bounds, int) else np.diff(bounds))
            shares = each if shares is None else each * shares
        self._counts += np.bincount(ids, shares, len(self._counts))

    def finish(self) -> AmStats:
        """The sum, after which nothing more can be added."""
        gaussians = Stats._wrap(self._total.finish(), "wmvt" if self._transitions else "wmv")
        return AmStats(gaussians, self._model.sizes, self._counts)


def _listed(occupancy: ArrayLike) -> list[float]:
    return list(as_doubles(occupancy, "occupancy", 1).tolist())
