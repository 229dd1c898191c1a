"""Noticing that a program has replaced one of scikit-learn's steps, as subclasses often do.

The core cannot call such a step, so the estimator then runs scikit-learn's own code.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SCORING = (
    "_estimate_log_prob",
    "_estimate_log_prob_resp",
    "_estimate_log_weights",
    "_estimate_weighted_log_prob",
)
_FITTING = (
    "_compute_lower_bound",
    "_e_step",
    "_get_parameters",
    "_initialize",
    "_initialize_parameters",
    "_m_step",
    "_print_verbose_msg_init_beg",
    "_print_verbose_msg_init_end",
    "_print_verbose_msg_iter_end",
    "_set_parameters",
)
# What "auto" means to scikit-learn's code, which was written for these defaults.
_NUMBERS = {"tol": 1e-3, "reg_covar": 1e-6}


class Hooks:
    """The steps of one of our classes, as they were when it was defined."""

    def __init__(self, cls: type) -> None:
        # The Bayesian class divides its M-step among more methods of this kind.
        estimates = [name for name in dir(cls) if name.startswith("_estimate_")]
        self._scoring = {name: getattr(cls, name) for name in _SCORING}
        self._fitting = {name: getattr(cls, name) for name in (*_FITTING, *estimates)}

    def replaced_in_scoring(self, estimator: Any) -> list[str]:
        return _replaced(estimator, self._scoring)

    def replaced_in_fitting(self, estimator: Any) -> list[str]:
        return _replaced(estimator, self._fitting)


def _replaced(estimator: Any, steps: dict[str, Any]) -> list[str]:
    cls = type(estimator)
    own = vars(estimator)
    return [name for name, step in steps.items() if name in own or getattr(cls, name) is not step]


@contextmanager
def with_numbers(estimator: Any) -> Iterator[None]:
    """Sets each "auto" to a number for a while, since scikit-learn's code computes with them."""
    automatic = [name for name in _NUMBERS if getattr(estimator, name) == "auto"]
    for name in automatic:
        setattr(estimator, name, _NUMBERS[name])
    try:
        yield
    finally:
        for name in automatic:
            setattr(estimator, name, "auto")
