"""Fitting models. The loop itself is in Rust; this checks settings and reports on the result."""

import itertools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import as_count, as_seed
from .._base.errors import FitWarning, some
from .._base.records import PathLike
from ..data.dataset import DataLike
from ..models.gmm import DiagGmm, FullGmm, Gmm, as_structure
from ..models.history import History
from ..models.stats import Stats
from ..models.update import Prior, UpdateRule
from .online import DECAY, Stream
from .passes import Source
from .sources import open_source

if TYPE_CHECKING:
    from .checkpoint import Checkpoint

_MOST_SIZES = 10_000

Callback = Callable[[DiagGmm | FullGmm], bool | None]


class _Settings(NamedTuple):
    """A trainer's settings as the core takes them, with every default resolved."""

    n_components: list[int]
    structure: tuple[str, list[int] | None]
    init: str | _core.Gmm
    rule: UpdateRule
    max_iter: int
    tol: float | None
    accelerate: bool
    search: bool
    restarts: int
    seed: int


class Trainer:
    """Settings for fitting a mixture. docs/training.md gives the rule behind each default.

    Args:
        n_components: K, or a range from which BIC chooses. By default, that of an `init` model.
        covariance: "diag", "spherical", "tied" or "full". By default "diag", or the model's.
        blocks: Block sizes, for block-diagonal ("full") or block-wise diagonal ("diag") models.
        init: "kmeans++", "lbg", "split", "random", or a model to start from.
        max_iter: The most iterations over all the rows.
        tol: A number asks for plain EM, until the mean log-likelihood changes by less than it.
        seed: `None` gives a different fit each time.
        restarts: How many starts to fit. The most likely result is kept.
        update: Which of the weights, means and variances change.
        weight_floor: The least weight.
        variance_floor: The least variance, as one value or one a column. By default, relative.
        reg_covar: Added to every variance, as in scikit-learn, in place of the relative floor.
        prior: Makes every update a MAP update.
        accelerate: Whether to take longer steps than EM does. By default, unless `tol` is given.
        search: Whether to try split-and-merge moves. By default, unless `tol` or a model is given.
        callback: Gets the model, with its `history`, after each iteration. True stops the fit.
        checkpoint: A file to save to after each iteration, and to go on from if it exists.
        progress: Whether to show a progress bar. By default, if standard error is a terminal.
    """

    def __init__(
        self,
        n_components: int | Iterable[int] | None = None,
        covariance: str | None = None,
        *,
        blocks: Sequence[int] | None = None,
        init: str | Gmm = "kmeans++",
        max_iter: int = 500,
        tol: float | None = None,
        seed: int | None = 0,
        restarts: int = 1,
        update: str = "wmv",
        weight_floor: float | None = None,
        variance_floor: ArrayLike | None = None,
        reg_covar: float | None = None,
        prior: Prior | None = None,
        accelerate: bool | None = None,
        search: bool | None = None,
        callback: Callback | None = None,
        checkpoint: PathLike | None = None,
        progress: bool | None = None,
    ) -> None:
        if not isinstance(init, str | Gmm):
            raise ValueError(f"init must be a method's name or a model, not {type(init).__name__}")
        if tol is not None and not tol >= 0:
            raise ValueError(f"tol must be at least 0, not {tol}")
        self._start = init if isinstance(init, Gmm) else None
        self._covariance, self._blocks, self._seed = covariance, blocks, seed
        self._callback, self._checkpoint, self._progress = callback, checkpoint, progress
        self._stream = Stream(self._start)
        rule = UpdateRule(
            update=update,
            prior=prior,
            weight_floor=weight_floor,
            variance_floor=variance_floor,
            reg_covar=reg_covar,
        )
        self._settings = _Settings(
            n_components=_sizes(n_components, self._start),
            structure=self._structure(self._start),
            init=init if isinstance(init, str) else init._native,
            rule=rule,
            max_iter=as_count(max_iter, "max_iter", 0),
            tol=tol,
            accelerate=tol is None if accelerate is None else bool(accelerate),
            search=tol is None and self._start is None if search is None else bool(search),
            restarts=as_count(restarts, "restarts"),
            seed=as_seed(seed),
        )

    def fit(
        self, data: DataLike, weights: ArrayLike | None = None, valid: DataLike | None = None
    ) -> DiagGmm | FullGmm:
        """Fits a model to the rows of `data`, following its likelihood on `valid` if given."""
        source = open_source(data, weights, like=self._start)
        if self._settings.rule.prior is None:
            source.moderate_weights()
        held_out = None if valid is None else open_source(valid, like=source)
        structure = self._structure(self._start, source.is_complex)
        settings = self._settings._replace(seed=as_seed(self._seed), structure=structure)

        checkpoint = self._open_checkpoint(settings, source)
        saved = [
            (gmm._native, (gmm.history or History())._fields())
            for gmm in (checkpoint.attempts if checkpoint else [])
        ]

        def wrap(native: _core.Gmm, fields: Any) -> DiagGmm | FullGmm:
            return Gmm._wrap(native, source.feature_names, History._from_fields(fields))

        with self._watching() as watch, source.locating():

            def observe(native: _core.Gmm, fields: Any) -> bool | None:
                latest = wrap(native, fields)
                if checkpoint:
                    checkpoint.save(latest)
                return watch(latest) if watch else None

            observer = observe if watch or checkpoint else None
            gmm = wrap(*_core.fit(settings, source.for_core(), held_out, observer, saved))
        for message in self._doubts(gmm, gmm.history or History()):
            warnings.warn(message, FitWarning, stacklevel=2)
        return gmm

    def partial_fit(
        self, data: DataLike, weights: ArrayLike | None = None, *, decay: float = DECAY
    ) -> DiagGmm | FullGmm:
        """One step of online EM: the model of this batch and of those that came before it."""
        self._stream = self._stream.after(self, self.fit, data, weights, decay)
        return cast("DiagGmm | FullGmm", self._stream.model)

    def update(self, gmm: Gmm, stats: Stats) -> DiagGmm | FullGmm:
        """One M-step: the next model, from the statistics of some rows under `gmm`."""
        if not stats.occupancy.any():
            raise ValueError("the statistics hold no rows with a weight above zero")
        shaped = Gmm._wrap(gmm._native.with_structure(self._structure(gmm)), gmm.feature_names)
        return self._settings.rule.apply(shaped, stats)[0]

    def __repr__(self) -> str:
        sizes, covariance = self._settings.n_components, self._settings.structure[0]
        shown = sizes[0] if len(sizes) == 1 else sizes
        return f"<Trainer n_components={shown}, covariance={covariance!r}>"

    def _structure(
        self, model: Gmm | None, is_complex: bool = False
    ) -> tuple[str, list[int] | None]:
        if model is not None and self._covariance is None and self._blocks is None:
            return model._native.structure
        covariance = "diag" if self._covariance is None else self._covariance
        return as_structure(covariance, self._blocks, model.is_complex if model else is_complex)

    def _open_checkpoint(self, settings: _Settings, source: Source) -> "Checkpoint | None":
        if self._checkpoint is None:
            return None
        from .checkpoint import Checkpoint

        # A fit may go on with a higher limit.
        start = settings.init if self._start is None else self._start.means.tobytes()
        fixed = [*settings._replace(init="", max_iter=0, seed=0), start, self._seed]
        return Checkpoint(self._checkpoint, repr(fixed), source)

    @contextmanager
    def _watching(self) -> Iterator[Callback | None]:
        """The callback, behind a progress bar if one is wanted."""
        on_terminal = sys.stderr is not None and sys.stderr.isatty()
        if not (on_terminal if self._progress is None else self._progress):
            yield self._callback
            return
        from tqdm import tqdm

        # A fit that ends at once shows no bar, unless the user asked for one.
        delay = 0.0 if self._progress else 0.2
        with tqdm(desc="EM", unit=" iterations", delay=delay) as bar:

            def advance(gmm: DiagGmm | FullGmm) -> bool | None:
                reached = (gmm.history or History()).log_likelihood[-1]
                status = f"K={gmm.n_components}, log-likelihood={reached:.4f}"
                bar.set_postfix_str(status, refresh=False)
                bar.update()
                return None if self._callback is None else self._callback(gmm)

            yield advance

    def _doubts(self, gmm: Gmm, history: History) -> Iterator[str]:
        settings, firsts = self._settings, dict[bytes, int]()
        places = (
            b"".join(p[k].tobytes() for p in gmm._parameters[1:]) for k in range(gmm.n_components)
        )
        twins = [k for k, place in enumerate(places) if firsts.setdefault(place, k) != k]
        if (idle := sorted({*history.repairs.starved, *twins})) and settings.rule.prior is None:
            yield (
                f"no rows of their own were left for components {some(map(str, idle), 10)}; "
                "the data may have fewer distinct rows than the model has components"
            )
        # With tol=0 the user has asked for exactly max_iter iterations.
        if not history.converged and 0 < settings.max_iter == history.n_iter and settings.tol != 0:
            yield f"the fit had not converged after {history.n_iter} iterations; raise max_iter"


def _sizes(n_components: int | Iterable[int] | None, start: Gmm | None) -> list[int]:
    """The numbers of components to try, in rising order."""
    if n_components is None:
        if start is None:
            raise ValueError("give n_components, or a model as init")
        return [start.n_components]
    given = n_components if isinstance(n_components, Iterable) else [n_components]
    sizes = [as_count(k, "n_components") for k in itertools.islice(given, _MOST_SIZES + 1)]
    if not 0 < len(sizes) <= _MOST_SIZES:
        raise ValueError(f"a range of n_components must hold from 1 to {_MOST_SIZES} values")
    if start is not None and sizes != [start.n_components]:
        raise ValueError(
            f"n_components is {n_components}, but the init model has {start.n_components}; "
            "split or merge it first"
        )
    return sorted(set(sizes))
