"""Detecting at run time that two threads of a parallel loop draw from the same stream.

A new period begins whenever a parallel loop starts or ends. Each time a stream prepares a block of
samples, it records the period and the thread. A different thread in the same period is a clash.
"""

import ctypes
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from gpugauss._backends.cpu.compiled.source import machine
from gpugauss._backends.cpu.compiled.source.lanes import I64

FIELDS = 2  # per stream: the period, which starts as -1, and the thread

# The period and the number of clashes. Cached code finds them by name, since their address varies.
_counts = (ctypes.c_int64 * 2)()
_SYMBOL = "gpugauss_owner_counts"
PERIOD, CLASHES = range(2)
binding.add_symbol(_SYMBOL, ctypes.addressof(_counts))


@machine.inline(machine.ADDRESS)
def counts(builder: Any) -> Any:
    module = builder.module
    symbol = module.globals.get(_SYMBOL) or ir.GlobalVariable(module, ir.ArrayType(I64, 2), _SYMBOL)
    return builder.bitcast(symbol, I64.as_pointer())


@machine.inline(types.none, machine.ADDRESS, types.int64)
def increment(builder: Any, address: Any, index: Any) -> None:
    builder.atomic_rmw("add", builder.gep(address, [index]), I64(1), "seq_cst")


@machine.inline(types.int64)
def _this_thread(builder: Any) -> Any:
    signature = ir.FunctionType(ir.IntType(8 * ctypes.sizeof(ctypes.c_ulong)), [])
    get = cgutils.get_or_insert_function(builder.module, signature, "PyThread_get_thread_ident")
    return builder.zext(builder.call(get, []), I64)


@numba.extending.register_jitable(forceinline=True)
def claim(owner: Any) -> None:
    period, thread = counts()[PERIOD], _this_thread()
    if owner[0] == period and owner[1] != thread:
        increment(counts(), CLASHES)
    owner[0], owner[1] = period, thread
