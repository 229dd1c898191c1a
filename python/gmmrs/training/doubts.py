"""Reasons why a valid model may not be the one that the user wanted."""

from collections.abc import Iterator

import numpy as np

from .._base.errors import some
from ..models.gmm import Gmm
from ..models.history import History
from .settings import Settings

# A component with less than this rounds to no row.
_EMPTY_ROWS = 0.5
# With fewer rows than this for each component, the search cannot move any.
_FEW_ROWS = 6


def doubts(settings: Settings, gmm: Gmm, history: History) -> Iterator[str]:
    """What goes into `History.doubts`."""
    if settings.prior is not None:
        return
    repairs = history.repairs
    starved = [] if repairs.removed else repairs.starved
    rows = gmm.weights * history.n_rows
    is_free = settings.searches and "w" in settings.update
    empty = np.flatnonzero(rows < _EMPTY_ROWS).tolist() if is_free else []
    idle = sorted({*starved, *empty, *_twins(gmm)})
    named = some(map(str, idle), 10)
    distinct = history.n_distinct_rows
    if distinct is not None and distinct < gmm.n_components:
        yield f"the data has only {distinct} distinct rows, for {gmm.n_components} components"
    elif idle and history.n_rows < _FEW_ROWS * gmm.n_components:
        yield (
            f"components {named} have no rows of their own, because the data counts for only "
            f"{history.n_rows:.4g} rows; use fewer components"
        )
    elif idle and not settings.searches:
        yield (
            f"components {named} have no rows of their own, because others were nearer to every "
            "row at the start; search=True moves such components"
        )
    elif idle:
        yield (
            f"components {named} have no rows of their own, because the others explain the rows "
            "as well; use fewer components"
        )


def ran_out(settings: Settings, history: History) -> Iterator[str]:
    """The warning for a fit that `max_iter` ended."""
    # With tol=0 the user has asked for exactly max_iter iterations.
    if not history.converged and 0 < settings.max_iter == history.n_iter and settings.tol != 0:
        yield f"the fit had not converged after {history.n_iter} iterations; raise max_iter"


def _twins(gmm: Gmm) -> Iterator[int]:
    """The components that repeat an earlier one."""
    _, means, covariances = gmm._parameters
    seen = set()
    for k in range(gmm.n_components):
        place = means[k].tobytes() + covariances[k].tobytes()
        if place in seen:
            yield k
        seen.add(place)
