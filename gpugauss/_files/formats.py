"""The file formats: .npy, raw bytes, and text."""

import io
import itertools

import numpy as np

from gpugauss._util import forks
from gpugauss._util.blocks import Index
from gpugauss._util.dtypes import Dtype, HostArray, Shape

BINARY_BLOCK_BYTES = 32 << 20
TEXT_BLOCK_ELEMENTS = 1 << 18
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
    """A line for each row of the last axis, or for each value of a vector."""

    def __init__(self, shape: Shape, dtype: Dtype, separator: bytes = b" ") -> None:
        if dtype.kind == "c":
            raise ValueError(f"a text file cannot hold {dtype}; write .npy or .bin")
        super().__init__(shape, dtype)
        self.block_elements = TEXT_BLOCK_ELEMENTS
        self._separator = separator

    def encode(self, block: HostArray, index: Index) -> bytes:
        # It writes the shortest digits that read back to the same value.
        orjson = forks.imported("orjson")

        if block.itemsize == 2:
            block = block.astype(np.float32)
        is_table = len(self.shape) > 1
        rows = block.reshape(-1, block.shape[-1]) if is_table else block.reshape(-1)
        text: bytes = orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY)
        if (odd := rows[~np.isfinite(rows)]).size:  # JSON writes these as null.
            names = (str(value).encode() for value in odd)
            pieces = itertools.zip_longest(text.split(b"null"), names, fillvalue=b"")
            text = b"".join(itertools.chain.from_iterable(pieces))
        if not is_table:
            return text[1:-1].replace(b",", b"\n") + b"\n"
        ending = b"\n" if index[-1].stop == self.shape[-1] else self._separator
        return text[2:-2].replace(b"],[", b"\n").replace(b",", self._separator) + ending


def for_suffix(suffix: str, shape: Shape, dtype: Dtype) -> Format:
    suffix = suffix.lower()
    if suffix in _SEPARATORS:
        return Text(shape, dtype, _SEPARATORS[suffix])
    if suffix not in (".npy", ".bin"):
        known = ", ".join((".npy", ".bin", *_SEPARATORS))
        raise ValueError(f"the file's suffix must be one of {known}, not {suffix!r}")
    return Npy(shape, dtype) if suffix == ".npy" else Format(shape, dtype)
