"""Fitting models. The loop itself is in Rust; this opens the data and reports on the result."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, cast

from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import as_seed
from .._base.errors import FitWarning
from .._base.records import public, to_plain
from ..data.dataset import DataLike
from ..models.gmm import DiagGmm, FullGmm, Gmm
from ..models.history import History
from ..models.stats import Stats
from .doubts import doubts, ran_out
from .online import DECAY, OnlineState
from .passes import Source
from .progress import with_bar
from .settings import Settings
from .sources import open_source

if TYPE_CHECKING:
    from .checkpoint import Checkpoint

P = ParamSpec("P")


def _with_arguments_of(
    source: Callable[P, object],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    """Gives a constructor the signature of `source`, for `help` and for type checkers."""

    def decorate(constructor: Any) -> Any:
        constructor.__signature__ = inspect.signature(source.__init__)
        return constructor

    return decorate


@public
class Trainer:
    """Settings for fitting a mixture. docs/training.md gives the rule behind each default.

    Every field of `UpdateRule` is an argument too, such as `update`, `prior`, `variance_floor` and
    `reg_covar`.

    Args:
        n_components: K, or a range from which BIC chooses. By default, that of an `init` model.
        covariance: "diag", "spherical", "tied" or "full". By default "diag", or the model's.
        blocks: Block sizes, for block-diagonal ("full") or block-wise diagonal ("diag") models.
        init: "kmeans++", "lbg", "split", "random", or a model to start from.
        max_iter: The most iterations over all the rows.
        tol: A number asks for plain EM, until the mean log-likelihood changes by less than it.
        seed: `None` gives a different fit each time.
        restarts: How many starts to fit. The most likely result is kept.
        accelerate: Whether to take longer steps than EM does. By default, unless `tol` is given.
        search: Whether to try split-and-merge moves. By default, unless `tol` or a model is given.
        resume: Whether to go on from the `history` of the `init` model. Its iterations then count
            towards `max_iter`, and the stopping rule sees them.
        callback: Gets the model, with its `history`, after each iteration. True stops the fit.
        checkpoint: A file to save to after each iteration, and to go on from if it exists.
        progress: Whether to show a progress bar. By default, if standard error is a terminal.
        warn: Whether to raise each `FitWarning`. The model's `history` has their causes anyway.

    Attributes:
        settings: The arguments, once checked.
        online: What `partial_fit` has learnt so far.
    """

    @_with_arguments_of(Settings)
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.settings = Settings(*arguments, **keywords)
        self.online = OnlineState(self.settings.start)

    def fit(
        self, data: DataLike, weights: ArrayLike | None = None, valid: DataLike | None = None
    ) -> DiagGmm | FullGmm:
        """Fits a model to the rows of `data`, following its likelihood on `valid` if given."""
        settings = self.settings
        source = open_source(data, weights, like=settings.start)
        if settings.prior is None:
            source.moderate_weights()
        held_out = None if valid is None else open_source(valid, like=source)

        gmm = self._run(source, held_out)
        assert gmm.history is not None
        history = replace(gmm.history, doubts=list(doubts(settings, gmm, gmm.history)))
        if settings.warn:
            for message in (*history.doubts, *ran_out(settings, history)):
                warnings.warn(message, FitWarning, stacklevel=2)
        return gmm.with_history(history)

    def partial_fit(
        self, data: DataLike, weights: ArrayLike | None = None, *, decay: float = DECAY
    ) -> DiagGmm | FullGmm:
        """One step of online EM: the model of this batch and of those that came before it."""
        self.online = self.online._after(self.settings, self.fit, data, weights, decay)
        return cast("DiagGmm | FullGmm", self.online.model)

    def update(self, gmm: Gmm, stats: Stats) -> DiagGmm | FullGmm:
        """One M-step: the next model, from the statistics of some rows under `gmm`."""
        if not stats.occupancy.any():
            raise ValueError("the statistics hold no rows with a weight above zero")
        native = gmm._native.with_structure(self.settings.structure(gmm))
        updated, _ = self.settings.apply(Gmm._wrap(native, gmm.feature_names), stats)
        return updated

    def __repr__(self) -> str:
        sizes = self.settings.sizes
        shown = sizes[0] if len(sizes) == 1 else list(sizes)
        covariance = self.settings.structure(self.settings.start).name
        return f"<Trainer n_components={shown}, covariance={covariance!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "settings": dict(vars(self.settings))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "settings" not in state:
            state = _from_first_release(state)
        vars(self).update(state, settings=Settings(**state["settings"]))

    def _run(self, source: Source, held_out: Source | None) -> DiagGmm | FullGmm:
        """The core's fit, watched by the checkpoint, the progress bar and the callback."""
        settings = self.settings
        checkpoint = self._open_checkpoint(source, held_out)

        def wrap(native: _core.Gmm, fields: dict[str, Any]) -> DiagGmm | FullGmm:
            return Gmm._wrap(native, source.feature_names, History._from_fields(fields))

        with with_bar(settings.callback, settings.progress) as callback, source.locating():

            def observe(native: _core.Gmm, fields: dict[str, Any]) -> bool | None:
                latest = wrap(native, fields)
                if checkpoint:
                    checkpoint.save(latest)
                return callback(latest) if callback else None

            native, fields = _core.fit(
                settings,
                structure=settings.structure(settings.start, source.is_complex),
                seed=as_seed(settings.seed),
                source=source.for_core(),
                valid=held_out,
                observer=observe if callback or checkpoint else None,
                saved=self._saved(checkpoint),
            )
        return wrap(native, fields)

    def _open_checkpoint(self, source: Source, held_out: Source | None) -> Checkpoint | None:
        if self.settings.checkpoint is None:
            return None
        from .checkpoint import Checkpoint

        return Checkpoint(self.settings.checkpoint, self.settings, source, held_out)

    def _saved(self, checkpoint: Checkpoint | None) -> list[tuple[_core.Gmm, dict[str, Any]]]:
        """How far earlier calls got with each size and restart."""
        attempts = checkpoint.attempts if checkpoint else []
        start = self.settings.start
        if not attempts and self.settings.resume and start is not None:
            native = start._native.with_structure(self.settings.structure(start))
            # The rows may be new, so only a further step can show that the fit has converged.
            history = replace(start.history or History(), converged=False)
            return [(native, to_plain(history))]
        return [(gmm._native, to_plain(gmm.history or History())) for gmm in attempts]


def _from_first_release(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a `Trainer` that 0.1.0 pickled."""
    sizes, _, init, rule, max_iter, tol, accelerate, search, restarts, _ = state["_settings"]
    as_given = ("covariance", "blocks", "seed", "callback", "checkpoint", "progress")
    settings = vars(rule) | {name: state[f"_{name}"] for name in as_given}
    settings |= {"n_components": sizes, "init": init, "max_iter": max_iter, "tol": tol}
    settings |= {"accelerate": accelerate, "search": search, "restarts": restarts}
    return {"settings": settings, "online": state["_stream"]}
