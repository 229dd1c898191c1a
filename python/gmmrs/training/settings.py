"""Every setting of a fit: its name, its default and its check."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields, is_dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Doubles, Indices, as_count, as_indices
from .._base.records import PathLike
from ..models.building import Structure, as_structure
from ..models.gmm import DiagGmm, FullGmm, Gmm
from ..models.update import UpdateRule
from .variational import VariationalPrior

Callback = Callable[[DiagGmm | FullGmm], bool | None]

# An endless iterator of sizes must be refused, and not listed.
_MOST_SIZES = 10_000
# An interrupted fit may go on with other values of these.
_INCIDENTAL = ("max_iter", "callback", "checkpoint", "progress", "warn")
_DEFAULT_INIT = "kmeans++"
# What covariance="auto" chooses from: the structures of Celeux and Govaert, or those that complex
# rows can have.
_ALL_STRUCTURES = "EII VII EEI VEI EVI VVI EEE VEE EVE VVE EEV VEV EVV VVV".split()  # noqa: SIM905
_COMPLEX_STRUCTURES = ["spherical", "diag", "tied", "full"]


class Given(NamedTuple):
    """Parameters that replace those of each start, as scikit-learn's `means_init` does."""

    weights: Doubles | None = None
    means: Doubles | None = None
    covariances: Doubles | None = None
    """One flat covariance for each component."""


@dataclass(frozen=True)
class Settings(UpdateRule):
    """The arguments of `Trainer`, which describes them. The core reads them by name."""

    n_components: int | Iterable[int] | None = None
    covariance: str | Sequence[str] | None = None
    _: KW_ONLY
    blocks: Sequence[int] | None = None
    criterion: str = "bic"
    init: str | Gmm | ArrayLike = _DEFAULT_INIT
    given: Given = Given()  # noqa: RUF009
    frozen: Sequence[int] = ()
    variational: VariationalPrior | None = None
    missing: bool = False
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
        self._set("init", self._checked_init())
        self._set("given", Given(*self.given))
        if self.tol is not None and not self.tol >= 0:
            raise ValueError(f"tol must be at least 0, not {self.tol}")
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function, not {self.callback!r}")
        if self.resume and (self.start is None or self.search):
            raise ValueError("resume needs a model as init, and no search")
        if self._reshapes and (self.accelerate or self.search):
            raise ValueError(
                "remove_starved, lift_weights and variational need plain EM, with neither aid"
            )
        self._set("n_components", self._checked_sizes())
        self._set("frozen", self._checked_frozen())
        if not isinstance(self.covariance, str | None):
            self._set("covariance", tuple(self.covariance))
            if not self.covariance:
                raise ValueError("the list of covariance structures is empty")
        self._set("max_iter", as_count(self.max_iter, "max_iter", 0))
        self._set("restarts", as_count(self.restarts, "restarts"))
        if self.seed is not None:
            self._set("seed", as_count(self.seed, "the seed", 0))
        if self.blocks is not None:
            self._set("blocks", tuple(self.blocks))
        if self.variational is not None:
            self._check_variational()
        _core.check_settings(self, self.structures())

    def _check_variational(self) -> None:
        if not isinstance(self.variational, VariationalPrior):
            raise ValueError(f"variational must be a VariationalPrior, not {self.variational!r}")
        if self.tol is None:
            raise ValueError("a variational fit needs a tol, for the change in its bound")
        if len(self.sizes) > 1 or len(self.structures()) > 1:
            raise ValueError("a variational fit takes one size and one structure")
        plain = vars(UpdateRule())
        changed = [name for name, value in plain.items() if getattr(self, name) != value]
        if changed or self.frozen:
            name = changed[0] if changed else "frozen"
            raise ValueError(f"a variational fit has an update of its own, and takes no {name}")

    def _checked_init(self) -> str | Gmm | Indices:
        init = self.init
        if self.prior is not None and isinstance(init, str):
            # Any other start would pair its components with the prior's at random.
            if self.prior.model is None or init != _DEFAULT_INIT:
                raise ValueError("a prior needs a model to lean towards; give one as init")
            return cast(Gmm, self.prior.model)
        if isinstance(init, str | Gmm):
            return init
        if np.ndim(init) != 1:
            kind = type(init).__name__
            raise ValueError(f"init must be a method's name, a model or labels, not {kind}")
        if self.prior is not None and self.prior.model is None:
            raise ValueError("a prior needs a model to lean towards; give it one")
        return as_labels(init, "init").copy()

    def _checked_sizes(self) -> tuple[int, ...]:
        partition = self.partition
        if partition is None:
            return _sizes(self.n_components, self.start)
        n_labels = int(partition.max()) + 1
        if self.n_components is not None and _sizes(self.n_components, None) != (n_labels,):
            raise ValueError(f"n_components is {self.n_components}, but init has {n_labels} labels")
        absent = np.setdiff1d(np.arange(min(n_labels, len(partition) + 1)), partition)
        if absent.size:
            raise ValueError(f"no row of init has label {absent[0]}; labels count from 0")
        return (n_labels,)

    def _checked_frozen(self) -> tuple[int, ...]:
        frozen = sorted({as_count(k, "a frozen component", 0) for k in self.frozen})
        if not frozen:
            return ()
        if self.start is None:
            raise ValueError("frozen needs a model as init, whose components it names")
        if frozen[-1] >= self.start.n_components:
            count = self.start.n_components
            raise ValueError(f"frozen names component {frozen[-1]}, but the model has {count}")
        if self.remove_starved:
            raise ValueError("frozen cannot go with remove_starved, which renumbers components")
        return tuple(frozen)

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
    def partition(self) -> Indices | None:
        """The labels to start from, if they were given."""
        return self.init if isinstance(self.init, np.ndarray) else None

    @property
    def accelerates(self) -> bool:
        if self.accelerate is not None:
            return self.accelerate
        is_plain = self.tol is not None and not self._makes_start
        return not is_plain and not self._reshapes

    @property
    def searches(self) -> bool:
        return self._makes_start and not self._reshapes if self.search is None else self.search

    @property
    def _makes_start(self) -> bool:
        return isinstance(self.init, str) and all(part is None for part in self.given)

    @property
    def _reshapes(self) -> bool:
        """Whether a step may give a model whose likelihood cannot be compared with the last's."""
        return self.remove_starved or self.lift_weights or self.variational is not None

    def structures(self, is_complex: bool = False) -> list[Structure]:
        """The structures to choose from."""
        if self.start is not None:
            is_complex = self.start.is_complex
        if self.covariance == "auto":
            names: Sequence[str] = _COMPLEX_STRUCTURES if is_complex else _ALL_STRUCTURES
        elif isinstance(self.covariance, tuple):
            names = list(dict.fromkeys(self.covariance))
        else:
            return [self.structure(self.start, is_complex)]
        return [as_structure(name, self.blocks, is_complex) for name in names]

    def structure(self, model: Gmm | None, is_complex: bool = False) -> Structure:
        """The structure for one update of `model`: its own, unless one other was asked for."""
        is_one = isinstance(self.covariance, str) and self.covariance != "auto"
        if model is not None and not is_one and self.blocks is None:
            return model._structure
        covariance = str(self.covariance) if is_one else "diag"
        return as_structure(covariance, self.blocks, model.is_complex if model else is_complex)

    def as_arguments(self) -> dict[str, Any]:
        """Plain values from which these settings are built again."""
        return {**vars(self), "given": tuple(self.given)}

    def fingerprint(self) -> str:
        """A hash of everything that decides the fitted model, down to each parameter given."""
        decisive = {name: value for name, value in vars(self).items() if name not in _INCIDENTAL}
        return _hash(repr(_exactly(decisive)).encode())


def as_labels(values: ArrayLike, name: str) -> Indices:
    """A component for each row, or -1 where it is unknown."""
    labels = as_indices(values, name)
    if labels.ndim != 1 or not labels.size:
        raise ValueError(f"{name} needs one label for each row, not shape {labels.shape}")
    if labels.min() < -1:
        row = int(labels.argmin())
        raise ValueError(
            f"{name} has {labels[row]} in row {row}; labels count from 0, and -1 is unknown"
        )
    return labels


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


def _hash(data: bytes) -> str:
    # Only a checkpoint pays for this import.
    import hashlib

    return hashlib.sha256(data).hexdigest()


def _exactly(value: Any) -> Any:
    """`value` in a form whose `repr` leaves nothing out."""
    if isinstance(value, Gmm):
        return [value._structure, *map(_exactly, value._parameters)]
    if isinstance(value, np.ndarray):
        return [value.shape, _hash(value.tobytes())]
    if is_dataclass(value):
        return [_exactly(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, Given):
        return list(map(_exactly, value))
    if isinstance(value, dict):
        return [(name, _exactly(value[name])) for name in sorted(value)]
    if isinstance(value, list | tuple):
        return [_exactly(item) for item in value]
    if hasattr(value, "__array__"):
        return _exactly(np.asarray(value))
    if value is None or isinstance(value, str | int | float | range):
        return value
    raise TypeError(f"a checkpoint cannot tell one {type(value).__name__} from another")
