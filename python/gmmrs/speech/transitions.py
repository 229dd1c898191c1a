"""The transition model that Kaldi keeps in front of an acoustic model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Doubles, Indices, as_doubles, as_indices, frozen
from .._base.records import Record, Saveable

# Tables are indexed by phone, so a damaged number must not be able to size them.
MAX_PHONE = 1 << 20


class State(NamedTuple):
    forward_class: int
    """-1 if the state emits nothing."""
    self_loop_class: int
    arcs: Sequence[tuple[int, float]]
    """Each arc's destination and initial probability."""


class Entry(NamedTuple):
    """The HMM of some phones."""

    phones: Sequence[int]
    states: Sequence[State]


class TransitionModel(Saveable):
    """Phone HMMs, and the probability and the pdf of each of their arcs.

    Each row of `states` is (phone, state, forward pdf, self-loop pdf). Transition-ids number the
    rows' arcs from 1, so `log_probs` and `pdfs` have an unused entry 0.
    """

    def __init__(self, topology: Sequence[Entry], states: ArrayLike, log_probs: ArrayLike) -> None:
        self.topology = tuple(topology)
        self.states = frozen(as_indices(states, "states").reshape(-1, 4).copy())
        self.log_probs = _checked(as_doubles(log_probs, "log_probs", 1).copy())
        hmms = {phone: entry.states for entry in topology for phone in entry.phones}
        if len(hmms) != sum(len(entry.phones) for entry in topology):
            raise ValueError("the topology lists a phone twice")
        if not all(0 < phone <= MAX_PHONE for phone in hmms):
            raise ValueError(f"phones must be numbered from 1 to {MAX_PHONE}")
        pdfs = [-1]
        starts = [1]
        for phone, state, forward, self_loop in self.states.tolist():
            if not 0 <= state < len(hmms.get(phone, ())) or min(forward, self_loop) < 0:
                raise ValueError(
                    f"state {state} of phone {phone} is not in the topology, or has no pdf"
                )
            pdfs += [self_loop if to == state else forward for to, _ in hmms[phone][state].arcs]
            starts.append(len(pdfs))
            if len(pdfs) > len(self.log_probs):
                break
        if not 1 < len(pdfs) == len(self.log_probs):
            raise ValueError(f"the {len(self.log_probs)} log probabilities do not match the arcs")
        self.pdfs = frozen(np.array(pdfs))
        self._starts = np.array(starts)

    @property
    def n_phones(self) -> int:
        return sum(len(entry.phones) for entry in self.topology)

    @property
    def n_pdfs(self) -> int:
        return int(self.states[:, 2:].max()) + 1

    @property
    def n_transition_ids(self) -> int:
        return len(self.pdfs) - 1

    def pdfs_of(self, ids: Indices) -> Indices:
        """The pdf of each of some transition-ids."""
        last = self.n_transition_ids
        if len(unknown := ids[(ids < 1) | (ids > last)]):
            raise ValueError(f"there is no transition-id {unknown[0]}; the model has 1 to {last}")
        return self.pdfs[ids]

    def update(
        self,
        counts: ArrayLike,
        *,
        floor: float = 0.01,
        min_count: float = 5.0,
        tau: float | None = None,
        share_for_pdfs: bool = False,
    ) -> Self:
        """The model that a count for each transition-id gives: by ML, or with `tau` by MAP.

        With `share_for_pdfs`, the states that have a pdf in common pool their counts.
        """
        seen = as_doubles(counts, "counts", 1)
        log_probs = self.log_probs.copy()
        if seen.shape != log_probs.shape or not ((seen >= 0) & np.isfinite(seen)).all():
            raise ValueError(f"the model needs {len(log_probs)} finite counts, none negative")
        if tau is not None and not tau > 0:
            raise ValueError(f"the transitions' tau must be positive, not {tau}")
        for ids in self._tied_arcs(share_for_pdfs):
            pooled = seen[ids].sum(axis=1)
            totals = pooled.sum(axis=1, keepdims=True)
            if tau is None:
                enough = totals[:, 0] >= max(min_count, np.finfo(float).tiny)
                ids = ids[enough]
                probs = pooled[enough]
                for _ in range(3):
                    probs = np.maximum(probs / probs.sum(axis=1, keepdims=True), floor)
            else:
                probs = (pooled + tau * np.exp(log_probs[ids[:, 0]])) / (totals + tau)
            with np.errstate(divide="ignore"):
                log_probs[ids] = np.log(probs)[:, None]
        # Only the probabilities change, so the arcs need not be numbered again.
        updated = object.__new__(type(self))
        vars(updated).update(vars(self), log_probs=_checked(log_probs))
        return updated

    def _tied_arcs(self, share_for_pdfs: bool) -> list[Indices]:
        """Transition-ids as (groups, states of a group, arcs), in the order of their updates."""
        firsts = self._starts[:-1]
        arcs = np.diff(self._starts)
        if not share_for_pdfs:
            return [firsts[arcs == n, None, None] + np.arange(n) for n in set(arcs) - {0, 1}]
        groups = []
        for pdf in np.unique(self.states[:, 2:]):
            members = (self.states[:, 2:] == pdf).any(axis=1)
            if len(sizes := set(arcs[members])) > 1:
                raise ValueError(f"the states that share pdf {pdf} differ in their number of arcs")
            groups += [firsts[None, members, None] + np.arange(n) for n in sizes - {0, 1}]
        return groups

    def __repr__(self) -> str:
        return f"<TransitionModel n_pdfs={self.n_pdfs}, n_transition_ids={self.n_transition_ids}>"

    def _to_record(self) -> Record:
        arrays: dict[str, Doubles | Indices] = {"states": self.states, "log_probs": self.log_probs}
        return Record({"topology": self.topology}, arrays)

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        entries = record.fields["topology"]
        topology = [Entry(phones, [State(*each) for each in states]) for phones, states in entries]
        return cls(topology, record.arrays["states"], record.arrays["log_probs"])


def _checked(log_probs: Doubles) -> Doubles:
    if not (np.isfinite(log_probs) & (log_probs <= 0)).all():
        raise ValueError("log probabilities must be finite and at most 0")
    return frozen(log_probs)
