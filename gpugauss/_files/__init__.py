"""Streaming a lazy array to a file or a pipe, in constant memory."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np

from gpugauss._files import atomic, formats
from gpugauss._util import threads
from gpugauss._util.blocks import Blocks, Index
from gpugauss._util.dtypes import Dtype, HostArray, Shape

Progress = Callable[[int], object]  # called with the number of samples in each block written


class Readable(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> Dtype: ...

    def read(self, key: Any, out: HostArray) -> HostArray: ...


def _shape_of(index: Index) -> Shape:
    return tuple(cut.stop - cut.start for cut in index)


def _write(array: Readable, form: formats.Format, file: BinaryIO, progress: Progress) -> None:
    """Write the blocks in order, while a helper thread generates the next one."""
    file.write(form.header())
    if not (size := math.prod(array.shape)):
        return
    blocks = Blocks(array.shape, form.block_elements)
    buffers = np.empty((2, min(form.block_elements, size)), array.dtype)

    def block(number: int) -> HostArray:
        shape = _shape_of(blocks[number])
        return buffers[number % 2, : math.prod(shape)].reshape(shape)

    def make(number: int, _: int = 0) -> None:
        array.read(blocks[number], block(number))

    def write(number: int) -> None:
        file.write(form.encode(values := block(number), blocks[number]))
        progress(values.size)

    make(0)  # on the caller's thread, so that a CUDA graph capture is detected
    for number in range(1, len(blocks)):
        steps = functools.partial(make, number), functools.partial(write, number - 1)
        threads.for_each(1, steps[0], threads.cores(), meanwhile=steps[1])
    write(len(blocks) - 1)


def _expected_bytes(array: Readable, form: formats.Format) -> int:
    """Return the file's size. For text, it is estimated from the first values."""
    if not (size := math.prod(array.shape)):
        return 0
    index = Blocks(array.shape, 4096)[0]
    block = array.read(index, np.empty(_shape_of(index), array.dtype))
    return len(form.header()) + -(-len(form.encode(block, index)) * size // block.size)


@contextlib.contextmanager
def destination(
    array: Readable, target: Path | BinaryIO, overwrite: bool
) -> Iterator[Callable[[Progress], None]]:
    """Yield a function that writes the array, or raise if the target is unusable.

    An open file or pipe is written as text.
    """
    if not isinstance(target, Path):
        yield functools.partial(_write, array, formats.Text(array.shape, array.dtype), target)
        return
    form = formats.for_suffix(target.suffix, array.shape, array.dtype)
    with atomic.replacing(target, overwrite, _expected_bytes(array, form)) as file:
        yield functools.partial(_write, array, form, file)
