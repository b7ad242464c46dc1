"""Calling the loop that adds up the terms of a Brownian motion."""

import functools
from typing import Any

import numpy as np

from gpugauss._backends.cpu.compiled import native
from gpugauss._backends.cpu.compiled.direct import FILL
from gpugauss._backends.cpu.compiled.recipes import recipe
from gpugauss._backends.cpu.engine import Tile
from gpugauss._sequence.methods import Method
from gpugauss._sequence.pcg import stream_jumps
from gpugauss._util.dtypes import HostArray
from gpugauss.reference._motion import Terms

_SLOTS = 16  # cache slots in a memo: one for each bit length of a node, up to 15


@functools.cache
def _compiled(method: Method) -> tuple[Any, bytes, int]:
    add = native.function("motion.add_terms", method.dtype.name).call
    recipes = recipe(method, "affine", method.dtype, True) + recipe(method, "affine", method.dtype)
    return add, recipes, stream_jumps().ctypes.data


def add_terms(tile: Tile, terms: Terms, out: HostArray, from_zero: bool) -> None:
    (method, roots, first, length, memos), (nodes, weights) = tile, terms
    add, recipes, jumps = _compiled(method)
    arguments = (
        out,
        roots,
        first,
        length,
        weights,
        recipes,
        len(roots),
        nodes,
        len(nodes),
        from_zero,
        FILL.address,
    )
    if memos is None:
        add(*arguments, jumps, 0, 0)
        return
    try:  # Popping the memo stops other threads from using it.
        memo = memos.pop()
    except IndexError:
        memo = np.zeros(_SLOTS * (8 + out.nbytes), np.uint8)
    add(*arguments, jumps, memo, _SLOTS)
    memos.append(memo)
