"""Kaldi's compressed matrices, decoded in the same float32 steps so that every bit agrees."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from .reader import Reader

KINDS = ("CM", "CM2", "CM3")

_BYTE, _SHORT = np.dtype("u1"), np.dtype("<u2")
# In a CM matrix, each column is linear between its knots at the codes 0, 64, 192 and 255.
_SEGMENT = np.repeat([0, 1, 2], [65, 128, 63])
_STEPS = (np.arange(256) - np.array([0, 64, 192])[_SEGMENT]).astype(np.float32)
_STEP_SIZE = 1 / np.array([64.0, 128.0, 63.0])[_SEGMENT]


def read(reader: "Reader", kind: str) -> NDArray[np.float32]:
    """The matrix that follows the token `kind`."""
    low, span = reader.array(np.dtype("<f4"), 2)
    rows, columns = reader.array(np.dtype("<i4"), 2).tolist()
    if min(rows, columns) < 0:
        raise reader.error(f"a matrix is {rows} by {columns}, so the data is damaged")
    if columns == 0:
        # Kaldi writes an empty matrix with four bytes more than its header has.
        if reader.peek(4) == bytes(4):
            reader.take(4)
        return np.empty((0, 0), np.float32)
    matrix: NDArray[np.float32]
    if kind == "CM":
        knots = low + span * np.float32(1 / 65535) * reader.array(_SHORT, 4 * columns).reshape(
            columns, 4
        )
        codes = reader.array(_BYTE, rows * columns).reshape(columns, rows)
        values = (knots[:, _SEGMENT] + np.diff(knots)[:, _SEGMENT] * _STEPS * _STEP_SIZE).astype(
            np.float32
        )
        matrix = values.take(np.add(codes.T, 256 * np.arange(columns), order="C"))
    else:
        dtype, largest = (_SHORT, 65535) if kind == "CM2" else (_BYTE, 255)
        step = np.float32(float(span) * (1 / largest))
        matrix = low + reader.array(dtype, rows * columns).reshape(rows, columns) * step
    return np.asarray(matrix)
