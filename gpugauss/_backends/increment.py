"""An increment of a Brownian motion, as a back end is asked for it."""

from typing import Any, NamedTuple

from gpugauss._distributions.base import Distribution
from gpugauss._util.dtypes import AnyArray
from gpugauss._util.mirrored import MirroredArray
from gpugauss.reference._motion import Terms


class Endpoint(NamedTuple):
    """The part of W at one time that is summed on its own, so that the next step can use it again.

    With terms, the back end adds them up, and stores the sum in `total` if there is one. With no
    terms, the sum is what `total` holds already, or else 0.
    """

    terms: Terms
    total: AnyArray | None  # a vector in the working precision, on the back end's device


class Increment(NamedTuple):
    """Each element is end - start, to which the coarse terms are then added one by one.

    The output is a row of `length` elements for each root, in C order. The normals of node k in a
    row are the first of stream k, among the streams of that row's root.
    """

    normals: Distribution  # standard ones, in the working precision
    roots: MirroredArray  # a packed PCG state in each row
    length: int
    start: Endpoint
    end: Endpoint
    coarse: Terms
    memos: list[Any]  # The motion keeps this list, for what a back end can reuse in a later call.

    @property
    def terms(self) -> tuple[Terms, Terms, Terms]:
        return self.start.terms, self.end.terms, self.coarse
