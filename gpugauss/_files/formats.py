"""The file formats: .npy, raw bytes, and text."""

import io

import numpy as np

from gpugauss._files import shortest
from gpugauss._util import dtypes, threads
from gpugauss._util.blocks import Blocks, Index
from gpugauss._util.dtypes import Dtype, HostArray, Shape

BINARY_BLOCK_BYTES = 32 << 20
TEXT_BLOCK_ELEMENTS = 1 << 18
TEXT_THREAD_ELEMENTS = 1 << 16  # With smaller pieces, threads mostly wait for the GIL.
_SEPARATORS = {".txt": b" ", ".dat": b" ", ".csv": b","}


class Format:
    """Raw values in C order, with no header."""

    def __init__(self, shape: Shape, dtype: Dtype) -> None:
        self.shape = shape
        self.dtype = dtype
        self.block_elements = BINARY_BLOCK_BYTES // dtype.itemsize

    def header(self) -> bytes:
        return b""

    def encode(self, block: HostArray, index: Index) -> bytes | memoryview:
        return block.reshape(-1).view(np.uint8).data


class Npy(Format):
    def __init__(self, shape: Shape, dtype: Dtype) -> None:
        if dtype == "bfloat16":
            raise ValueError("a .npy file cannot hold bfloat16; write .bin or text, or use float32")
        super().__init__(shape, dtype)

    def header(self) -> bytes:
        buffer = io.BytesIO()
        fields = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(buffer, fields)
        return buffer.getvalue()


class Text(Format):
    """One line per row of the last axis. A 1-D array has one value per line."""

    def __init__(self, shape: Shape, dtype: Dtype, separator: bytes = b" ") -> None:
        if dtype.kind == "c":
            raise ValueError(f"a text file cannot hold {dtype}; write .npy or .bin")
        super().__init__(shape, dtype)
        self.block_elements = TEXT_BLOCK_ELEMENTS
        self._separator = separator

    def encode(self, block: HostArray, index: Index) -> bytes:
        values = block.reshape(-1).astype(dtypes.working(block.dtype), copy=False)
        endings = np.full(values.size, ord(self._separator), np.uint8)
        if len(self.shape) < 2:
            endings[:] = ord("\n")
        elif index[-1].stop == self.shape[-1]:
            endings.reshape(block.shape)[..., -1] = ord("\n")
        cuts, texts = Blocks(values.shape, TEXT_THREAD_ELEMENTS), {}

        def spell(number: int) -> None:
            texts[number] = shortest.spelled(values[cuts[number]], endings[cuts[number]]).data

        threads.for_each(len(cuts), spell, threads.cores())
        return b"".join(texts[number] for number in range(len(cuts)))


def for_suffix(suffix: str, shape: Shape, dtype: Dtype) -> Format:
    suffix = suffix.lower()
    if suffix in _SEPARATORS:
        return Text(shape, dtype, _SEPARATORS[suffix])
    if suffix not in (".npy", ".bin"):
        known = ", ".join((".npy", ".bin", *_SEPARATORS))
        raise ValueError(f"the file's suffix must be one of {known}, not {suffix!r}")
    return Npy(shape, dtype) if suffix == ".npy" else Format(shape, dtype)
