"""The progress bar of a fit."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A fit that ends sooner shows no bar, unless the user asked for one.
_DELAY_SECONDS = 0.2
_TICK_SECONDS = 0.5
_FORMAT = "{desc}: {elapsed}{postfix}"

Progress = Callable[[int, float], None]


@contextmanager
def progress_bar(progress: bool | None) -> Iterator[Progress | None]:
    """A function that shows the size and the mean log-likelihood of the model in the making."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    wanted = on_terminal if progress is None else progress
    if not wanted:
        yield None
        return
    from tqdm import tqdm

    delay = 0.0 if progress else _DELAY_SECONDS
    # The core spaces its reports, so each one is shown.
    with tqdm(desc="EM", bar_format=_FORMAT, delay=delay, mininterval=0, miniters=1) as bar:

        def advance(n_components: int, log_likelihood: float) -> None:
            status = f"K={n_components}, log-likelihood={log_likelihood:.4f}"
            bar.set_postfix_str(status, refresh=False)
            bar.update()

        with _ticking(bar.update):
            yield advance


@contextmanager
def _ticking(tick: Callable[[], object]) -> Iterator[None]:
    """Keeps the clock moving through a long step, such as a pass over files."""
    is_over = threading.Event()

    def keep_time() -> None:
        while not is_over.wait(_TICK_SECONDS):
            tick()

    clock = threading.Thread(target=keep_time, name="gmmrs-progress", daemon=True)
    clock.start()
    try:
        yield
    finally:
        is_over.set()
        clock.join()
