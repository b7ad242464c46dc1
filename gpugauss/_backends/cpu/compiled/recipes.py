"""The constants and layouts shared by Python and the compiled loops."""

import functools
import struct
from typing import NamedTuple

from gpugauss._backends.cpu.compiled import native
from gpugauss._sequence.methods import Method
from gpugauss._sequence.pcg import word_jumps
from gpugauss._util.dtypes import Dtype

# Where the runs of a fill start: at regular strides, each from its own seed, or at listed samples.
ON_LATTICE, FROM_SEEDS, LISTED = range(3)

# The indices of a recipe's fields. A group has 1 << SHIFT samples, and a value has SIZE bytes.
LOOP, GATHERED_WORDS, SHIFT, SIZE, TERMS, IN_PLACE, STREAM_WORDS, JUMPS = range(8)
RECIPE_BYTES = 8 * 8

# A transform with array parameters works on chunks. Each parameter has a plane: a buffer with its
# value for each element of the chunk, plus slack for a vector that runs past the end.
CHUNK_BYTES, SLACK_BYTES = 16 << 10, 1 << 10
PLANE_BYTES, MAX_PLANES = CHUNK_BYTES + SLACK_BYTES, 4


class Variant(NamedTuple):
    """One inner loop."""

    method: str  # a function of `source.methods`, or "raw"
    transform: str  # a function of `source.transforms`
    dtype: str
    in_place: bool = False  # The first parameter is read from the output.

    @property
    def is_double(self) -> bool:
        return self.dtype in ("float64", "uint64", "int64")

    @property
    def words(self) -> int:
        """The number of words per group that the loop reads."""
        return 2 if self.method == "box_muller" and self.is_double else 1


@functools.cache
def recipe(method: Method, transform: str, dtype: Dtype, in_place: bool = False) -> bytes:
    """Return the packed description of an inner loop, which the outer loops read."""
    variant = Variant(method.name, transform, dtype.name, in_place)
    native.keep(jumps := word_jumps())
    fields = {
        LOOP: native.function("loops.loop", variant).address,
        GATHERED_WORDS: variant.words,
        SHIFT: method.samples - 1,
        SIZE: dtype.itemsize,
        TERMS: method.terms,
        IN_PLACE: in_place,
        STREAM_WORDS: method.words,
        JUMPS: jumps.ctypes.data,
    }
    return struct.pack("8Q", *(fields[place] for place in sorted(fields)))
