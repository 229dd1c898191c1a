"""Random damage to a file's bytes. GMMRS_FUZZ_ROUNDS makes the tests that use it run long."""

import os
import re
import struct

import numpy as np

ROUNDS = int(os.environ.get("GMMRS_FUZZ_ROUNDS", "300"))
WORDS = [b"-1", b"0", b"2147483647", b"1e39", b"nan", b"inf", b"9" * 30, b"[", b"]", b"\n", b"<"]
NUMBERS = [struct.pack("<i", n) for n in (-1, 0, 1, 2, 2**31 - 1, -(2**31), 2**20)]
NUMBERS += [
    struct.pack(kind, x) for kind in ("<f", "<d") for x in (np.nan, np.inf, 1e38, -1, 1e-44)
]


def mutated(data, rng):
    for _ in range(rng.randint(1, 3)):
        at, number = rng.randrange(len(data) + 1), rng.choice(NUMBERS)
        word = rng.choice([*re.finditer(rb"\S+", data), re.match(b"", data)])
        data = rng.choice(
            [
                data[:at] + data[at + rng.choice([1, 4, 9, 10**6]) :],
                data[:at] + rng.randbytes(1) + data[at + 1 :],
                data[:at] + number + data[at + len(number) :],
                data[:at] + data[rng.randrange(len(data) + 1) :][:40] + data[at:],
                data[: word.start()] + rng.choice(WORDS) + data[word.end() :],
            ]
        )
    return data
