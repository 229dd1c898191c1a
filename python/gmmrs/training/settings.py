"""Every setting of a fit: its name, its default and its check."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from .. import _core
from .._base.arrays import as_count
from .._base.records import PathLike
from ..models.building import Structure, as_structure
from ..models.gmm import DiagGmm, FullGmm, Gmm
from ..models.update import UpdateRule

Callback = Callable[[DiagGmm | FullGmm], bool | None]

_MOST_SIZES = 10_000
# An interrupted fit may go on with other values of these.
_INCIDENTAL = ("max_iter", "callback", "checkpoint", "progress", "warn")


@dataclass(frozen=True)
class Settings(UpdateRule):
    """The arguments of `Trainer`, which describes them. The core reads them by name."""

    n_components: int | Iterable[int] | None = None
    covariance: str | None = None
    _: KW_ONLY
    blocks: Sequence[int] | None = None
    init: str | Gmm = "kmeans++"
    max_iter: int = 500
    tol: float | None = None
    seed: int | None = 0
    restarts: int = 1
    accelerate: bool | None = None
    search: bool | None = None
    resume: bool = False
    callback: Callback | None = None
    checkpoint: PathLike | None = None
    progress: bool | None = None
    warn: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.init, str | Gmm):
            kind = type(self.init).__name__
            raise ValueError(f"init must be a method's name or a model, not {kind}")
        if self.tol is not None and not self.tol >= 0:
            raise ValueError(f"tol must be at least 0, not {self.tol}")
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function, not {self.callback!r}")
        if self.resume and (self.start is None or self.search):
            raise ValueError("resume needs a model as init, and no search")
        if self._reshapes and (self.accelerate or self.search):
            raise ValueError("remove_starved and lift_weights need plain EM, with neither aid")
        self._set("n_components", _sizes(self.n_components, self.start))
        self._set("max_iter", as_count(self.max_iter, "max_iter", 0))
        self._set("restarts", as_count(self.restarts, "restarts"))
        if self.seed is not None:
            self._set("seed", as_count(self.seed, "the seed", 0))
        if self.blocks is not None:
            self._set("blocks", tuple(self.blocks))
        _core.check_settings(self, self.structure(self.start))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The numbers of components to try, in rising order."""
        assert isinstance(self.n_components, tuple)
        return self.n_components

    @property
    def start(self) -> Gmm | None:
        """The model to start from, if one was given."""
        return self.init if isinstance(self.init, Gmm) else None

    @property
    def accelerates(self) -> bool:
        return self._wants_aids if self.accelerate is None else self.accelerate

    @property
    def searches(self) -> bool:
        if self.search is None:
            return self._wants_aids and self.start is None
        return self.search

    @property
    def _wants_aids(self) -> bool:
        return self.tol is None and not self._reshapes

    @property
    def _reshapes(self) -> bool:
        """Whether a step may give a model that cannot be compared with the one before it."""
        return self.remove_starved or self.lift_weights

    def structure(self, model: Gmm | None, is_complex: bool = False) -> Structure:
        """The structure to fit, which is that of `model` unless another was asked for."""
        if model is not None and self.covariance is None and self.blocks is None:
            return model._structure
        covariance = "diag" if self.covariance is None else self.covariance
        return as_structure(covariance, self.blocks, model.is_complex if model else is_complex)

    def fingerprint(self) -> str:
        """A hash of everything that decides the fitted model, down to each parameter given."""
        decisive = {name: value for name, value in vars(self).items() if name not in _INCIDENTAL}
        return hashlib.sha256(repr(_exactly(decisive)).encode()).hexdigest()


def _sizes(n_components: int | Iterable[int] | None, start: Gmm | None) -> tuple[int, ...]:
    if n_components is None:
        if start is None:
            raise ValueError("give n_components, or a model as init")
        return (start.n_components,)
    given = n_components if isinstance(n_components, Iterable) else [n_components]
    sizes = [as_count(k, "n_components") for k in itertools.islice(given, _MOST_SIZES + 1)]
    if not 0 < len(sizes) <= _MOST_SIZES:
        raise ValueError(f"a range of n_components must hold from 1 to {_MOST_SIZES} values")
    if start is not None and sizes != [start.n_components]:
        raise ValueError(
            f"n_components is {n_components}, but the init model has {start.n_components}; "
            "split or merge it first"
        )
    return tuple(sorted(set(sizes)))


def _exactly(value: Any) -> Any:
    """`value` in a form whose `repr` leaves nothing out."""
    if isinstance(value, Gmm):
        return [value._structure, *map(_exactly, value._parameters)]
    if isinstance(value, np.ndarray):
        return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if is_dataclass(value):
        return [_exactly(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, dict):
        return [(name, _exactly(value[name])) for name in sorted(value)]
    if isinstance(value, list | tuple):
        return [_exactly(item) for item in value]
    if hasattr(value, "__array__"):
        return _exactly(np.asarray(value))
    if value is None or isinstance(value, str | int | float | range):
        return value
    raise TypeError(f"a checkpoint cannot tell one {type(value).__name__} from another")
