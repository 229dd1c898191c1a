"""Progress bars on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    stage: str, unit: str, total: int | None, wanted: bool | None
) -> Iterator[Callable[[int], object]]:
    """Gives a function that advances the bar. Unless `wanted` says, only a terminal shows one."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not (on_terminal if wanted is None else wanted):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=stage, unit=f" {unit}", total=total) as bar:
        yield bar.update
