"""The progress bar of a fit."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..models.gmm import DiagGmm, FullGmm
from .settings import Callback

# A fit that ends sooner shows no bar, unless the user asked for one.
_DELAY_SECONDS = 0.2


@contextmanager
def with_bar(callback: Callback | None, progress: bool | None) -> Iterator[Callback | None]:
    """The callback, behind a progress bar if one is wanted."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    wanted = on_terminal if progress is None else progress
    if not wanted:
        yield callback
        return
    from tqdm import tqdm

    with tqdm(desc="EM", unit=" iterations", delay=0.0 if progress else _DELAY_SECONDS) as bar:

        def advance(gmm: DiagGmm | FullGmm) -> bool | None:
            assert gmm.history is not None
            status = f"K={gmm.n_components}, log-likelihood={gmm.history.log_likelihood[-1]:.4f}"
            bar.set_postfix_str(status, refresh=False)
            bar.update()
            return None if callback is None else callback(gmm)

        yield advance
