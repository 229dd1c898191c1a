"""The `gmmrs` command. Each subcommand parses its arguments and calls the public API."""

import os
import sys
from importlib import import_module

# Their programs have parsers of their own, so they start without loading click.
SUITES = ("sptk", "kaldi")


def main() -> int:
    # No command multiplies large matrices in NumPy, and BLAS threads take long to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = sys.argv[1:]
    try:
        if len(arguments) > 1 and arguments[0] in SUITES and not arguments[1].startswith("-"):
            suite = import_module(f"gmmrs.compat.{arguments[0]}")
            status: int = suite.main(arguments[1], arguments[2:])
        else:
            from .group import run

            status = run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would flush again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, MemoryError, ImportError) as error:
        print(f"gmmrs: error: {describe(error)}", file=sys.stderr)
        return 1
    return status


def describe(error: Exception) -> str:
    """The cause of an error on one line."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split("\n")) or type(error).__name__
