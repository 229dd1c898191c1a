"""A dataset as the EM loop sees it: rows that can be passed over any number of times."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from .. import _core
from .._base.arrays import Data, Doubles, Indices
from ..data.columns import Names

# Up to here, a weight that is a whole number is a count.
_LARGEST_COUNT = 2.0**53


class Source(ABC):
    """Implements `_core.Callbacks`. `Passes` describes the sums."""

    n_features: int
    feature_names: Names
    is_complex: bool
    missing: bool

    @abstractmethod
    def accumulate(self, model: _core.Gmm) -> _core.Stats: ...

    @abstractmethod
    def totals(self, model: _core.Gmm) -> _core.Totals: ...

    @abstractmethod
    def classification_log_likelihood(self, model: _core.Gmm) -> float: ...

    @abstractmethod
    def least_likely(self, model: _core.Gmm, limit: float, n: int) -> Data: ...

    @abstractmethod
    def census(self) -> _core.Census: ...

    @abstractmethod
    def rows_at(self, places: Doubles) -> Data: ...

    @abstractmethod
    def fingerprint(self) -> str: ...

    @abstractmethod
    def moderate_weights(self) -> None:
        """Rescales very large or small weights, for a job that needs only their ratios."""

    @abstractmethod
    def labelled(self, labels: Indices) -> "Source":
        """The rows that have a label, as a source in which the others have no weight."""

    def check_columns(self) -> None:  # noqa: B027
        """Names a column that has no values. Of rows that are not held, the core tests a sample."""

    def for_core(self) -> "Data | Source":
        """Rows in memory need no calls back into Python. Use the result inside `locating`."""
        return self

    def locating(self) -> AbstractContextManager[None]:
        """Gives an error about a row of `for_core` the row's place in its own input."""
        return nullcontext()

    def sample(self, size: int, seed: int) -> Data:
        """At most `size` rows, drawn in proportion to their weights."""
        return self.rows_at(self.census().places(size, seed))


def moderated(weights: Doubles, top: float) -> Doubles:
    """The weights, rescaled if the largest of all, `top`, is very large or small."""
    if not 0 < top < np.inf or 1e-9 < top <= _LARGEST_COUNT:
        return weights
    # A negative weight stays as it is, to be reported.
    return np.where(weights > 0, np.ldexp(weights, -np.frexp(top)[1]), weights)


def where_labelled(weights: Doubles | None, labels: Indices) -> Doubles:
    """The weights, with zeros for the rows that have no label."""
    return np.where(labels >= 0, 1.0 if weights is None else weights, 0.0)
