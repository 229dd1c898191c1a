"""One run of a program."""

import sys
from types import SimpleNamespace


class Job(SimpleNamespace):
    """Has the program's `name`, whether its mixtures are `full`, and each option's value."""

    def log(self, message: str, level: str = "LOG") -> None:
        """Writes a line in the form that recipes search."""
        print(f"{level} ({self.name}[gmmrs]:main()) {message}", file=sys.stderr)
