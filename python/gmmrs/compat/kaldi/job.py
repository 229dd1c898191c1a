"""One run of a program."""

import sys
from types import SimpleNamespace


class Job(SimpleNamespace):
    """Has the program's `name`, whether its mixtures are `full`, and each option's value."""

    def log(self, message: str, level: str = "LOG") -> None:
        """Writes a line in the form that recipes search."""
        say(f"{level} ({self.name}[gmmrs]:main()) {message}")

    def warn(self, message: str) -> None:
        self.log(message, "WARNING")


def say(line: str) -> None:
    """Writes to standard error, with each key and file name as the bytes that it was."""
    sys.stderr.buffer.write(f"{line}\n".encode(errors="surrogateescape"))
    sys.stderr.buffer.flush()


def per_frame(total: float, frames: float) -> float:
    """For a log line, in which no frames give `nan` as in Kaldi's."""
    return total / frames if frames else float("nan")
