"""Raising an error when the threads of a parallel loop share a stream, and would repeat values.

A stream that is clearly the same in every iteration is detected at compile time. Whether
`kept[order[i]]` is shared depends on the data, so a loop that gets its streams from a container is
checked at run time.
"""

import weakref
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import event, ir, rewrites
from numba.core.errors import TypingError
from numba.core.typed_passes import NativeParforLowering
from numba.parfors.parfor import Parfor

from gpugauss._backends.cpu.compiled.source import owners
from gpugauss.numba._cpu import STREAM, STREAMS

_SHARED = (
    "the threads of a parallel loop share one gpugauss stream, which would repeat its values; "
    "index the streams inside the loop, as in `rng = streams[i]`. With parallel=True, "
    "np.array([... for ...]) is a parallel loop too"
)
_LOWERING = NativeParforLowering.name()  # If Numba drops this pass, the import fails.
_PARTS = "static_getitem", "getattr", "exhaust_iter"

# An extension can see the function being compiled only in a rewrite pass, which runs before Numba
# creates the parallel loops. So the rewrite saves the compiler's state for a later event.
_compiling: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


@rewrites.register_rewrite("after-inference")
class _KeepState(rewrites.Rewrite):  # type: ignore[misc]
    def __init__(self, state: Any) -> None:
        if state.flags.auto_parallel.enabled:
            _compiling[state.func_id.func_qualname] = state


class _BeforeLowering(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        is_lowering = started.data["name"].startswith(_LOWERING)
        if is_lowering and (state := _compiling.pop(started.data["qualname"], None)):
            for block in state.func_ir.blocks.values():
                for loop in block.find_insts(Parfor):  # Loops inside these run on one thread.
                    _drop_unread_streams(loop, state)
                    _check(loop, state.typemap)
                    _keep_streams_inside(loop, state.typemap)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:run_pass", _BeforeLowering())


def _assignments(loop: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each assignment in a loop's body, with its block."""
    for _, block in sorted(loop.loop_body.items()):
        for statement in list(block.body):
            if isinstance(statement, Parfor):
                yield from _assignments(statement)
            elif isinstance(statement, ir.Assign):
                yield statement, block


def _keep_streams_inside(loop: Any, typemap: Any) -> None:
    """Stop Numba from hoisting `streams[0]` out of a loop, which would share it between threads.

    Numba does not hoist a value that is put in a tuple, and removes the unused tuple later.
    """
    for assignment, block in _assignments(loop):
        if typemap[assignment.target.name] == STREAM:
            stream, loc = assignment.target, assignment.loc
            unused = block.scope.make_temp(loc)
            typemap[unused.name] = types.UniTuple(STREAM, 1)
            block.insert_after(
                ir.Assign(ir.Expr.build_tuple([stream], loc), unused, loc), assignment
            )


def _drop_unread_streams(loop: Any, state: Any) -> None:
    """Stop a loop from handing on its last stream if nothing reads it.

    From Python 3.12, a comprehension saves and restores any variable whose name it reuses. Numba
    takes that for a later use of the loop's variable, and shares the variable between the threads.
    """
    statements = [s for block in state.func_ir.blocks.values() for s in block.body]

    def is_read(name: str, seen: frozenset[str] = frozenset()) -> bool:
        for statement in statements:
            is_assignment = isinstance(statement, ir.Assign)
            source = statement.value if is_assignment else statement
            if isinstance(source, ir.Var):
                copy = statement.target.name
                if source.name == name and copy not in seen and is_read(copy, seen | {copy}):
                    return True
            elif isinstance(source, ir.Inst) and name in {var.name for var in source.list_vars()}:
                return True
        return False

    unread = {n for n in loop.races if _may_hold_a_stream(state.typemap[n]) and not is_read(n)}
    loop.races, loop.params = loop.races - unread, loop.params - unread


def _may_hold_a_stream(kind: Any) -> bool:
    """Go by the type's name, which includes a container's items or a generator's arguments."""
    return kind != STREAMS and (STREAM.name in kind.name or STREAMS.name in kind.name)


def _check(loop: Any, typemap: Any) -> None:
    shared = {name for name in loop.params if _may_hold_a_stream(typemap[name])}
    for assignment, _ in _assignments(loop):
        source, op = assignment.value, getattr(assignment.value, "op", None)
        if op in _PARTS or (op == "getitem" and source.index.name in loop.params):
            source = source.value
        is_shared = isinstance(source, ir.Var) and source.name in shared
        if is_shared and _may_hold_a_stream(typemap[assignment.target.name]):
            shared.add(assignment.target.name)
    kinds = {getattr(typemap[name], "this", typemap[name]) for name in shared}  # `rng.random` too
    if kinds & {STREAM, types.Optional(STREAM)}:
        raise TypingError(_SHARED, loop.loc)
    if shared:
        loop.lowerer = _lower_with_check


def _start() -> Any:
    owners.increment(owners.counts(), owners.PERIOD)
    return owners.counts()[owners.CLASHES]


def _end(clashes: int) -> None:
    owners.increment(owners.counts(), owners.PERIOD)
    if owners.counts()[owners.CLASHES] != clashes:
        raise RuntimeError(_SHARED)


def _lower_with_check(lowerer: Any, loop: Any) -> None:
    """Raise after the loop, since Numba loses an exception that is raised inside one."""
    clashes = lowerer.context.compile_internal(lowerer.builder, _start, types.int64(), [])
    loop.lowerer = None
    lowerer.lower_inst(loop)
    lowerer.context.compile_internal(lowerer.builder, _end, types.none(types.int64), [clashes])
