"""The only imports that point upwards, for methods of a model that need a higher floor.

They are made late, so that importing a model never imports what is built on it. The contract in
pyproject.toml exempts this module alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def save(value: Any, path: Any, format: str, options: dict[str, Any]) -> None:
    from ..io import save

    save(value, path, format, **options)


def open_source(data: Any, weights: Any, like: Any, missing: bool) -> Any:
    from ..training.opening import open_source

    return open_source(data, weights, like, missing=missing)


def fit(data: Any, weights: Any, **settings: Any) -> Any:
    from ..training.trainer import Trainer

    return Trainer(**settings).fit(data, weights)


def score_on_cluster(score: Callable[[Any], Any], model: Any, collection: Any) -> Any:
    from ..training.cluster.scoring import lazily

    return lazily(score, model, collection)
