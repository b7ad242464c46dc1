"""Raising an error when a stream in a kernel would outlive its memory.

A kernel cannot allocate, so each `streams[i]` in the source gets one slot in its function's stack
frame. That stream is lost when the function returns, or when a loop evaluates the expression again.
"""

from typing import Any

from numba.core.errors import TypingError
from numba.cuda.core import ir, rewrites

STREAM_NAME = "gpugauss.KernelRng"


def _inputs(statement: Any) -> set[str]:
    source = statement.value if isinstance(statement, ir.Assign) else statement
    if isinstance(source, ir.Var):
        return {source.name}
    return {used.name for used in source.list_vars()} if isinstance(source, ir.Inst) else set()


def _live_after(function: Any, label: int, assignment: Any) -> set[str]:
    """Return the other variables whose values may be read after an assignment in this block."""
    lifetime, body = function.variable_lifetime, function.blocks[label].body
    live = {name for after, _ in lifetime.cfg.successors(label) for name in lifetime.livemap[after]}
    for statement in reversed(body):
        if isinstance(statement, ir.Assign):
            live.discard(statement.target.name)
        if statement is assignment:
            break
        live |= _inputs(statement)
    return live


@rewrites.register_rewrite("after-inference")
class _CheckLifetimes(rewrites.Rewrite):  # type: ignore[misc]
    def __init__(self, state: Any) -> None:
        # The name of a tuple's or bound method's type includes the types that it holds.
        self._holders = {name for name, kind in state.typemap.items() if STREAM_NAME in kind.name}

    def match(self, function: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        """Check the streams that a block creates. Nothing is rewritten."""
        for assignment in block.find_insts(ir.Assign):
            if assignment.target.name in self._holders:
                inputs = _inputs(assignment)
                if inputs and not inputs & self._holders:
                    _check(function, block, assignment, self._holders)
        return False


def _check(function: Any, block: Any, start: Any, holders: set[str]) -> None:
    statements = [statement for each in function.blocks.values() for statement in each.body]
    copies = [s for s in statements if isinstance(s, ir.Assign) and s.target.name in holders]
    aliases = {start.target.name}
    while more := {copy.target.name for copy in copies if _inputs(copy) & aliases} - aliases:
        aliases |= more
    if any(isinstance(s, ir.Return) and s.value.name in aliases for s in statements):
        raise TypingError(
            "a device function cannot return a stream that it indexed; index the streams in the "
            "caller, and pass the stream to the function",
            start.loc,
        )
    label = next(label for label, each in function.blocks.items() if each is block)
    if aliases & _live_after(function, label, start):
        raise TypingError(
            "in a kernel, a stream cannot be kept from one iteration of a loop while the next "
            "indexes the streams again, because the new stream would overwrite it",
            start.loc,
        )
