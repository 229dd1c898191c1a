"""The `gmmrs` command. Each subcommand parses its arguments and calls the public API."""

import gc
import os
import signal
import sys

from .._base.errors import EXPECTED, describe
from ..compat import SUITES, suite


class _Terminated(KeyboardInterrupt):
    """SIGTERM, after which a command tidies up and keeps its work as it does after Ctrl-C."""


def _terminate(*_: object) -> None:
    raise _Terminated


def main() -> int:
    # No command multiplies large matrices in NumPy, and BLAS threads take long to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, so early collections would only cost time.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGTERM, _terminate)
    try:
        status = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would flush again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except _Terminated:
        return 128 + signal.SIGTERM
    except KeyboardInterrupt:
        return 130
    except EXPECTED as error:
        print(f"gmmrs: error: {describe(error)}", file=sys.stderr)
        return 1
    # The collection at exit would take several milliseconds, to free what the system frees anyway.
    gc.freeze()
    return status


def _dispatch(arguments: list[str]) -> int:
    # SPTK's and Kaldi's programs have parsers of their own, so they start without loading click.
    if len(arguments) > 1 and arguments[0] in SUITES:
        programs = suite(arguments[0])
        if arguments[1] in programs.PROGRAMS:
            return int(programs.main(arguments[1], arguments[2:]))
    from .group import run

    return run(arguments)
