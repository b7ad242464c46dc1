"""Turning a seed into the start of its stream, and spawning its children."""

import copy
import itertools
import math
import operator
from collections.abc import Iterable, Sized
from typing import Any

import numpy as np
from numpy.random import PCG64DXSM, SeedSequence

from gpugauss._sequence.claims import Claim
from gpugauss._sequence.cursor import Position
from gpugauss._sequence.pcg import PcgState
from gpugauss._util import dtypes, forks
from gpugauss.typing import Seed

# Past these limits a call would take minutes or all memory, and is most likely a mistake.
MAX_COUNT = 1 << 24  # of children in one call, seeds in a batch, or integers in a seed
MAX_BITS = 1 << 20  # of one integer. NumPy's seeding time is quadratic in the number of bits.


def _length(items: Any) -> int:
    """Return the length, or a number past the limit if it does not even fit a machine word."""
    try:
        return operator.length_hint(items)
    except OverflowError:
        return MAX_COUNT + 1


def _count_integers(seed: Any, count: int = 0) -> int:
    """Add the number of integers in a seed to `count`. Raise ValueError if it exceeds a limit."""
    items: Iterable[Any] = ()
    if isinstance(seed, int) and seed.bit_length() > MAX_BITS:
        raise ValueError(
            f"seed has an integer of {seed.bit_length():,} bits, and the limit is 2^20"
        )
    if isinstance(seed, np.ndarray) and seed.dtype == object:
        count, items = count + seed.size, seed.flat
    elif hasattr(seed, "shape"):  # any library's array, which may have no axes
        count += math.prod(seed.shape)
    elif isinstance(seed, Sized) and isinstance(seed, Iterable) and not isinstance(seed, str):
        count, items = count + _length(seed), seed
    if count > MAX_COUNT:
        raise ValueError("seed has more than 2^24 integers, which is the limit")
    for item in items:
        count = _count_integers(item, count)
    return count


def flattened(seed: Any) -> Any:
    """Return a nested seed as one list, which selects the same stream and the same children.

    NumPy flattened such seeds itself before version 2.5, and now rejects them.
    """
    is_array = isinstance(seed, np.ndarray) and (seed.ndim > 1 or seed.dtype == object)
    if not (is_array or isinstance(seed, list | tuple)):
        return seed
    flat: list[Any] = []
    for item in map(flattened, seed):
        flat.extend(item if isinstance(item, list | range | np.ndarray) else [item])
    return flat


def seeded(seed: Seed) -> tuple[Position, SeedSequence | None]:
    """Return the start of a seed's stream, and the sequence to spawn from."""
    if not (type(seed) is int and seed.bit_length() <= MAX_BITS):
        _count_integers(seed)
    try:
        bits = PCG64DXSM(flattened(seed))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            "seed must be None, a non-negative integer, a sequence of them or a SeedSequence,"
            f" not {seed!r}"
        ) from None
    start, sequence = bits.state["state"], bits.seed_seq
    position = Position(PcgState(start["state"], start["inc"]))
    if not isinstance(sequence, SeedSequence):
        return position, None
    # A SeedSequence is shared, as in NumPy, so that no child is spawned twice. Other seeds are
    # copied, because the caller could still modify a list.
    is_safe = seed is None or isinstance(seed, int | SeedSequence)
    return position, sequence if is_safe else copy.deepcopy(sequence)


def packed_starts(seeds: Any) -> bytes:
    """Return the start of each seed's stream, for an iterable or any library's array."""
    too_many = ValueError("seeds has more than 2^24 items, which is the limit for a batch")
    if _length(seeds) > MAX_COUNT:
        raise too_many
    listed = seeds.tolist() if hasattr(seeds, "tolist") else seeds
    if not isinstance(listed, Iterable):
        raise TypeError(f"seeds must be a sequence with one seed per row, not {seeds!r}")
    if len(listed := list(itertools.islice(listed, MAX_COUNT + 1))) > MAX_COUNT:
        raise too_many
    return b"".join(seeded(seed)[0].pcg.packed for seed in listed)


def spawned(
    sequence: SeedSequence | None, claim: Claim, n_children: object, maximum: int = MAX_COUNT
) -> list[tuple[SeedSequence, Claim]]:
    """Return the sequence's next children, each with a claim derived from the parent's."""
    count = dtypes.integer(n_children, "n_children")
    if sequence is None:
        raise TypeError("this generator has no SeedSequence, so it cannot spawn")
    with forks.LOCK:
        room = min(2**32 - 1 - sequence.n_children_spawned, maximum)
        if not 0 <= count <= room:
            raise ValueError(f"n_children must be from 0 to {room:,}, not {count:,}")
        return [(child, claim.of_child(child.spawn_key[-1])) for child in sequence.spawn(count)]
