"""Saving a fit after each iteration, and going on from there."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Doubles
from .._base.atomic import check_writable, replacing
from .._base.errors import about
from .._base.records import PathLike, Record, to_plain
from ..formats import native
from ..models.gmm import Gmm
from .settings import Settings
from .source import Source


class _State(NamedTuple):
    """All that one attempt needs in order to go on."""

    gmm: Gmm
    momentum: Doubles
    """The memory of its accelerator."""


class Checkpoint:
    """A model file of the latest iteration, which also holds the state of each attempt so far.

    An iteration that `max_iter` made the last differs from the one that a longer fit would take.
    So an attempt's state stays at the iteration before it.
    """

    def __init__(
        self, path: PathLike, settings: Settings, source: Source, held_out: Source | None
    ) -> None:
        check_writable(path)
        self._path = path
        self._settings = settings
        self._fit = {
            "settings": settings.fingerprint(),
            "data": source.fingerprint(),
            "column names": list(source.feature_names or ()),
            "held-out data": held_out and held_out.fingerprint(),
        }
        self._states: dict[str, _State] = {}
        self._iterations: dict[str, int] = {}
        # An empty file, such as mktemp makes, holds nothing to lose.
        if os.path.exists(path) and os.path.getsize(path):
            with about(f"the checkpoint {os.fspath(path)}"), native.malformed("checkpoint"):
                self._read()

    def for_core(self) -> list[dict[str, Any]]:
        return [
            {"model": gmm._native, "history": to_plain(gmm.history), "momentum": momentum}
            for gmm, momentum in self._states.values()
        ]

    def save(self, gmm: Gmm, momentum: Doubles) -> bool:
        """Returns whether the attempt has got further than ever before."""
        history = gmm.history
        assert history is not None
        size = gmm.n_components if len(self._settings.sizes) > 1 else self._settings.sizes[0]
        attempt = f"{gmm.covariance} {size} {history.restart}"
        is_further = history.n_iter > self._iterations.get(attempt, 0)
        self._iterations[attempt] = history.n_iter
        if history.converged:
            self._states[attempt] = _State(gmm, np.empty(0))
        elif history.n_iter < self._settings.max_iter:
            self._states[attempt] = _State(gmm, momentum)
        self._write(gmm)
        return is_further

    def _write(self, latest: Gmm) -> None:
        fields, arrays = latest._to_record()
        states: dict[str, Any] = {}
        for attempt, state in self._states.items():
            arrays[f"{attempt}/momentum"] = state.momentum
            states[attempt] = None
            if state.gmm is not latest:
                states[attempt], own = state.gmm._to_record()
                arrays |= {f"{attempt}/{name}": array for name, array in own.items()}
        fields["checkpoint"] = {**self._fit, "states": states, "iterations": self._iterations}
        with replacing(self._path) as file:
            file.write(native.encode_record(type(latest).__name__, Record(fields, arrays)))

    def _read(self) -> None:
        _, latest = native.decode_record(Path(self._path).read_bytes())
        if "checkpoint" not in latest.fields:
            raise ValueError("it is another kind of file; remove it, or give another name")
        saved = latest.fields["checkpoint"]
        for part, value in self._fit.items():
            if saved[part] != value:
                raise ValueError(f"it is from a fit with other {part}; remove it to start anew")
        self._iterations = dict(saved["iterations"])
        # The limit on iterations may change, but only to one that the fit has not yet passed.
        if max(self._iterations.values()) > self._settings.max_iter:
            raise ValueError("its fit is past max_iter already; remove it to start anew")
        for attempt, fields in dict(saved["states"]).items():
            record = latest
            if fields is not None:
                arrays = {name: latest.arrays[f"{attempt}/{name}"] for name in Gmm._ARRAYS}
                record = Record(fields, arrays)
            momentum = np.array(latest.arrays[f"{attempt}/momentum"])
            self._states[attempt] = _State(Gmm._from_record(record), momentum)
