"""Fitting models. The loop itself is in Rust; this opens the data and reports on the result."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Concatenate, NamedTuple, ParamSpec, cast

from numpy.typing import ArrayLike

from .. import _core
from .._base.arrays import Data, Indices, as_seed
from .._base.errors import FitWarning
from .._base.records import public, to_plain
from ..data.dataset import DataLike
from ..models.building import Structure
from ..models.gmm import DiagGmm, FullGmm, Gmm
from ..models.history import History
from ..models.stats import Stats
from .doubts import doubts, ran_out
from .online import OnlineState
from .opening import open_source
from .progress import Progress, progress_bar
from .settings import Settings, as_labels
from .source import Source

P = ParamSpec("P")


class Job(NamedTuple):
    """What is particular to one call of `fit`. The core reads it by name."""

    structures: list[Structure]
    seed: int
    source: Data | Source
    valid: Source | None
    partition: Data | Source | None
    saved: list[dict[str, Any]]
    earlier: dict[str, Any] | None
    observer: Callable[[dict[str, Any]], bool | None] | None
    saves_momentum: bool
    progress: Progress | None


def _with_arguments_of(
    cls: Callable[P, object],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    """Gives a constructor the signature of `cls`, for `help` and for type checkers."""

    def decorate(constructor: Any) -> Any:
        constructor.__signature__ = inspect.signature(cls.__init__)
        return constructor

    return decorate


@public
class Trainer:
    """Settings for fitting a mixture. docs/training.md gives the rule behind each default.

    Every field of `UpdateRule` is an argument too, such as `update`, `prior`, `variance_floor` and
    `reg_covar`.

    Args:
        n_components: K, or a range to choose from. By default, that of `init`.
        covariance: "diag", "spherical", "tied", "full", or one of "EII" … "VVV". A list chooses
            among its structures, and "auto" among all 14. By default "diag", or the model's.
        blocks: Block sizes, for block-diagonal ("full") or block-wise diagonal ("diag") models.
        criterion: What chooses among sizes and structures: "bic" or "icl".
        init: "kmeans++", "lbg", "split" or "random"; a model; or a label for each row. The starts
            "spread-rows", "rows" and "posteriors" are scikit-learn's other three.
        given: Weights, means or covariances that replace those of each start.
        frozen: Components of the `init` model that keep their mean and covariance.
        variational: Makes the fit variational Bayes. It gives the mixture whose posteriors are the
            variational ones.
        missing: Whether NaN, an empty cell or a null is a value that is missing at random.
        max_iter: The most iterations over all the rows.
        tol: Stop when the mean log-likelihood changes by less than this. From a given model, a
            number also asks for plain EM, step for step.
        seed: `None` gives a different fit each time.
        restarts: How many starts to fit. The most likely result is kept.
        accelerate: Whether to take longer steps than EM does. By default, unless EM is plain.
        search: Whether to try several starts, and split-and-merge moves. By default, unless `init`
            is a model or labels.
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
        self,
        data: DataLike,
        weights: ArrayLike | None = None,
        valid: DataLike | None = None,
        *,
        labels: ArrayLike | None = None,
    ) -> DiagGmm | FullGmm:
        """Fits a model to the rows of `data`.

        Args:
            weights: One for each row. Whole numbers are counts, and others give ratios alone.
            valid: Rows whose likelihood `history` follows too.
            labels: The component that each row is pinned to, or -1 where that is unknown.
        """
        gmm = _fit(self.settings, data, weights, valid, labels)
        assert gmm.history is not None
        if self.settings.warn:
            for message in (*gmm.history.doubts, *ran_out(self.settings, gmm.history)):
                warnings.warn(message, FitWarning, stacklevel=2)
        return gmm

    def partial_fit(
        self, data: DataLike, weights: ArrayLike | None = None, *, decay: float | None = None
    ) -> DiagGmm | FullGmm:
        """One step of online EM: the model of this batch and of those that came before it.

        Batch t takes a step of t ** -decay. By default that is 0.7, or 1 where the rows are sorted.
        """
        self._refuse_variational("partial_fit")
        self.online = self.online._after(
            self.settings, partial(_fit, self.settings), data, weights, decay
        )
        return cast("DiagGmm | FullGmm", self.online.model)

    def update(self, gmm: Gmm, stats: Stats) -> DiagGmm | FullGmm:
        """One M-step: the next model, from the statistics of some rows under `gmm`."""
        self._refuse_variational("update")
        if not stats.occupancy.any():
            raise ValueError("the statistics hold no rows with a weight above zero")
        native = gmm._native.with_structure(self.settings.structure(gmm))
        updated, _ = self.settings.apply(Gmm._wrap(native, gmm.feature_names), stats)
        return updated

    def _refuse_variational(self, method: str) -> None:
        if self.settings.variational is not None:
            raise ValueError(f"a variational fit has no {method}; use fit")

    def __repr__(self) -> str:
        sizes = self.settings.sizes
        shown = sizes[0] if len(sizes) == 1 else list(sizes)
        covariance = self.settings.covariance or self.settings.structures()[0].name
        return f"<Trainer n_components={shown}, covariance={covariance!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "settings": self.settings.as_arguments()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "settings" not in state:
            state = _from_first_release(state)
        vars(self).update(state, settings=Settings(**state["settings"]))


def _fit(
    settings: Settings,
    data: DataLike,
    weights: ArrayLike | None = None,
    valid: DataLike | None = None,
    labels: ArrayLike | None = None,
) -> DiagGmm | FullGmm:
    """`Trainer.fit` without its warnings, which a stream's provisional fits do not deserve."""
    known = None if labels is None else as_labels(labels, "labels")
    if known is not None and known.max() < 0:
        known = None
    if known is not None:
        settings = _with_room_for(settings, known)
    source = open_source(data, weights, like=settings.start, labels=known, missing=settings.missing)
    if settings.prior is None:
        source.moderate_weights()
        source.check_columns()
    held_out = None if valid is None else open_source(valid, like=source, missing=source.missing)
    partition = known if settings.partition is None else settings.partition

    gmm = _run(settings, source, held_out, partition)
    assert gmm.history is not None
    return gmm.with_history(replace(gmm.history, doubts=list(doubts(settings, gmm, gmm.history))))


def _with_room_for(settings: Settings, labels: Indices) -> Settings:
    """The settings without the sizes that have no component for some label."""
    highest = int(labels.max())
    sizes = [k for k in settings.sizes if k > highest]
    if not sizes:
        raise ValueError(
            f"row {labels.argmax()} has label {highest}, but the model has only "
            f"{settings.sizes[-1]} components; labels count from 0"
        )
    if settings.search and not isinstance(settings.init, str):
        raise ValueError("search would renumber the components that the labels name")
    return replace(settings, n_components=sizes)


def _run(
    settings: Settings, source: Source, held_out: Source | None, labels: Indices | None
) -> DiagGmm | FullGmm:
    """The core's fit, watched by the checkpoint, the progress bar and the callback."""
    checkpoint = None
    if settings.checkpoint is not None:
        from .checkpoint import Checkpoint

        checkpoint = Checkpoint(settings.checkpoint, settings, source, held_out)

    def wrap(fit: dict[str, Any]) -> DiagGmm | FullGmm:
        history = History._from_fields({**fit["history"], "frozen": settings.frozen})
        return Gmm._wrap(fit["model"], source.feature_names, history)

    def observe(fit: dict[str, Any]) -> bool | None:
        latest = wrap(fit)
        is_new = checkpoint.save(latest, fit["momentum"]) if checkpoint else True
        return settings.callback(latest) if settings.callback and is_new else None

    with progress_bar(settings.progress) as progress, source.locating():
        job = Job(
            structures=settings.structures(source.is_complex),
            seed=as_seed(settings.seed),
            source=source.for_core(),
            valid=held_out,
            partition=None if labels is None else source.labelled(labels).for_core(),
            saved=checkpoint.for_core() if checkpoint else [],
            earlier=_earlier(settings),
            observer=observe if settings.callback or checkpoint else None,
            saves_momentum=checkpoint is not None,
            progress=progress,
        )
        return wrap(_core.fit(settings, job))


def _earlier(settings: Settings) -> dict[str, Any] | None:
    """The history that `resume` goes on from."""
    if not settings.resume or settings.start is None:
        return None
    # The rows may be new, so only a further step can show that the fit has converged.
    history: dict[str, Any] = to_plain(
        replace(settings.start.history or History(), converged=False)
    )
    return history


def _from_first_release(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a `Trainer` that 0.1.0 pickled."""
    sizes, _, init, rule, max_iter, tol, accelerate, search, restarts, _ = state["_settings"]
    as_given = ("covariance", "blocks", "seed", "callback", "checkpoint", "progress")
    settings = vars(rule) | {name: state[f"_{name}"] for name in as_given}
    settings |= {"n_components": sizes, "init": init, "max_iter": max_iter, "tol": tol}
    settings |= {"accelerate": accelerate, "search": search, "restarts": restarts}
    return {"settings": settings, "online": state["_stream"]}
