"""The loops of `randperm` and `multinomial`. Each works in place on its random numbers.

Both are unrolled four times, so that the loads of different elements overlap.
"""

from typing import Any

import numba
from llvmlite import ir
from numba import types

from gpugauss._backends.cpu.compiled.source import machine
from gpugauss._backends.cpu.compiled.source.lanes import F64, I64, I128
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, INTEGER, Code


@machine.inline(types.int64, types.int64, types.int64)
def _high_product(builder: Any, x: Any, y: Any) -> Any:
    product = builder.mul(builder.zext(x, I128), builder.zext(y, I128))
    return builder.trunc(builder.lshr(product, I128(64)), I64)


@machine.inline(types.int64, types.int64, types.int64)
def _real_product(builder: Any, x: Any, y: Any) -> Any:
    """Multiply two float64 values that are given, and returned, as their bits."""
    return builder.bitcast(builder.fmul(builder.bitcast(x, F64), builder.bitcast(y, F64)), I64)


@numba.extending.register_jitable
def _swap(items: Any, i: int, j: int) -> None:
    items[i] = items[j]
    items[j] = i


def _shuffle(items: Any, count: int) -> None:
    """Turn words into `reference._samplers.permutation` of them, as int64."""
    whole = count - count % 4
    for i in range(0, whole, 4):
        a, b = _high_product(items[i], i + 1), _high_product(items[i + 1], i + 2)
        c, d = _high_product(items[i + 2], i + 3), _high_product(items[i + 3], i + 4)
        _swap(items, i, a)
        _swap(items, i + 1, b)
        _swap(items, i + 2, c)
        _swap(items, i + 3, d)
    for i in range(whole, count):
        _swap(items, i, _high_product(items[i], i + 1))


@machine.inline(types.int64, types.int64)
def _sign_mask(builder: Any, x: Any) -> Any:
    """Return -1 if x < 0, or else 0. The empty assembly stops LLVM from making this a branch."""
    return builder.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [builder.ashr(x, I64(63))], False)


@numba.extending.register_jitable
def _search_step(sums: Any, place: int, step: int, target: int) -> Any:
    """Take one step of a binary search. Non-negative floats sort the same way as their bits."""
    return place + (step & _sign_mask(sums[place + step - 1] - target - 1))


def _search(sums: Any, width: int, items: Any, each: int, count: int) -> None:
    """Replace each float64 u by an int64: how many of its row's sums are <= u times the last sum.

    A row has `width` sums and `each` items. The binary search has no branch to mispredict.
    """
    for row in range(count // each):
        start, last = row * width, (row + 1) * each - 1
        total = sums[start + width - 1]
        for i in range(row * each, last + 1, 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            w, x = _real_product(items[i], total), _real_product(items[j], total)
            y, z = _real_product(items[k], total), _real_product(items[m], total)
            a = b = c = d = start
            left = width
            while left > 1:
                step = left >> 1
                a, b = _search_step(sums, a, step, w), _search_step(sums, b, step, x)
                c, d = _search_step(sums, c, step, y), _search_step(sums, d, step, z)
                left -= step
            items[i], items[j], items[k], items[m] = a - start, b - start, c - start, d - start


def shuffle() -> Code:
    return machine.compiled(_shuffle, (ADDRESS, INTEGER))


def search() -> Code:
    return machine.compiled(_search, (ADDRESS, INTEGER, ADDRESS, INTEGER, INTEGER))
