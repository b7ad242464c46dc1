"""The description of a Brownian motion's increment that a back end computes."""

from typing import Any, NamedTuple

from gpugauss._distributions.base import Distribution
from gpugauss._util.dtypes import AnyArray
from gpugauss._util.mirrored import MirroredArray
from gpugauss.reference._motion import Terms


class Endpoint(NamedTuple):
    """The part of W at one time that is summed separately, so that the next step can reuse it.

    If there are terms, the back end adds them up and stores the sum in `total`, if given. If there
    are none, the sum is what `total` already holds, or 0 without a `total`.
    """

    terms: Terms
    total: AnyArray | None  # a vector in the working precision, on the back end's device


class Increment(NamedTuple):
    """Each element is end - start, to which the coarse terms are then added one by one.

    The output has one row of `length` elements per root, in C order. In each row, node k uses the
    first normals of per-thread stream k of that row's root.
    """

    normals: Distribution  # standard normals, in the working precision
    roots: MirroredArray  # a packed PCG state in each row
    length: int
    start: Endpoint
    end: Endpoint
    coarse: Terms
    memos: list[Any]  # owned by the motion; a back end caches data here between calls

    @property
    def terms(self) -> tuple[Terms, Terms, Terms]:
        return self.start.terms, self.end.terms, self.coarse
