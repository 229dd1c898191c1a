"""Reasons why a valid model may not be the one that the user wanted."""

from collections.abc import Iterator

from .._base.errors import some
from ..models.gmm import Gmm
from ..models.history import History
from .settings import Settings


def doubts(settings: Settings, gmm: Gmm, history: History) -> Iterator[str]:
    """What goes into `History.doubts`."""
    repairs = history.repairs
    starved = [] if repairs.removed else repairs.starved
    idle = sorted({*starved, *_twins(gmm)})
    if idle and settings.prior is None:
        yield (
            f"no rows of their own were left for components {some(map(str, idle), 10)}; "
            "the data may have fewer distinct rows than the model has components"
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
