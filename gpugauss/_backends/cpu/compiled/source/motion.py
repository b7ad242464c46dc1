"""Adding up the terms of a Brownian motion: one fill for each node of its tree.

Successive time steps share the nodes of the coarse levels. A small motion caches the normals of the
latest node at each of those levels, and adds them with the same arithmetic as new ones.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils

from gpugauss._backends.cpu.compiled.recipes import FROM_SEEDS, RECIPE_BYTES
from gpugauss._backends.cpu.compiled.source import machine, pcg, runs
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, INTEGER, Code, moved

_room = machine.stack(4)
_REAL: Any = None  # Each precision is compiled with its own type.


@machine.inline(types.voidptr, ADDRESS)
def _untyped(builder: Any, address: Any) -> Any:
    return builder.bitcast(address, cgutils.voidptr_t)


def _add_terms(
    out: Any,
    roots: Any,
    first: Any,
    length: int,
    weights: Any,
    recipes: Any,
    rows: int,
    nodes: Any,
    count: int,
    from_zero: int,
    fill: int,
    jumps: int,
    memo: Any,
    slots: int,
) -> None:
    """Add each node's weighted normals to `out`.

    `recipes` holds the recipe for an in-place fill, then the recipe for an overwriting one. `fill`
    and `jumps` are the addresses of `runs.fill` and of the `stream_jumps` table. `memo` holds 1 +
    the node cached in each slot, followed by each slot's normals.
    """
    position, given, lattice = _room(), _room(), _room()
    lattice[0], lattice[1], lattice[2] = rows, 0, FROM_SEEDS
    loc_and_scale = numba.carray(_untyped(given), 2, np.float64)
    loc_and_scale[0] = 0
    pcg.store(position, 1, pcg.wide(1))  # The roots move together, as the seeds of a batch do.
    sums = numba.carray(_untyped(out), rows * length, _REAL)
    factors = numba.carray(_untyped(weights), count, np.float64)
    overwriting = moved(recipes, RECIPE_BYTES)
    for term in range(count):
        node, slot, overwrites = nodes[term], 0, from_zero and not term
        while slot < slots and node >> slot:
            slot += 1
        is_kept = slot < slots
        to = moved(memo, 8 * slots + slot * sums.nbytes) if is_kept else out
        if not (is_kept and memo[slot] == node + 1):
            pcg.store(position, 0, pcg.jump_sum(jumps, pcg.wide(node)))
            loc_and_scale[1] = 1 if is_kept else factors[term]
            recipe = overwriting if is_kept or overwrites else recipes
            runs.call(fill, to, position, first, length, given, recipe, lattice, roots)
        if is_kept:
            memo[slot] = node + 1
            z, weight = numba.carray(_untyped(to), len(sums), _REAL), _REAL(factors[term])
            for index in range(len(sums)):
                sums[index] = z[index] * weight + (_REAL(0) if overwrites else sums[index])


def add_terms(dtype: str) -> Code:
    last = INTEGER, ADDRESS, INTEGER, INTEGER, INTEGER, INTEGER, ADDRESS, INTEGER
    return machine.compiled(_add_terms, (*runs.FIRST_ARGUMENTS, *last), _REAL=np.dtype(dtype).type)
