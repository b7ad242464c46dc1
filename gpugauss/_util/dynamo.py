"""Keeping torch.compile from tracing our code.

It would treat the code as NumPy calls, and either fail or turn its results into constants.
"""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from gpugauss._util.libraries import loaded

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_this_thread = threading.local()


def run_when_traced(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Do what `torch.compiler.assume_constant_result` does, without loading PyTorch."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@run_when_traced
def is_active() -> bool:
    """Return whether Dynamo is tracing this call, or would resume tracing inside it."""
    if "torch._dynamo" not in sys.modules:
        return False
    torch = sys.modules["torch"]
    try:
        resumes = torch._C._dynamo.eval_frame.get_eval_frame_callback()
        may_trace = resumes or torch._guards.CompileContext.try_get()
    except AttributeError:  # This PyTorch cannot say. Stepping outside Dynamo is always safe.
        may_trace = loaded("torch") and loaded("torch._dynamo")
    return bool(may_trace) and not getattr(_this_thread, "is_outside", False)


def _call_outside(function: Callable[..., Result], arguments: Any, keywords: Any) -> Result:
    _this_thread.is_outside = True
    try:
        return function(*arguments, **keywords)
    finally:
        _this_thread.is_outside = False


def outside(function: Callable[..., Result], *arguments: object, **keywords: object) -> Result:
    import torch

    result: Result = torch.compiler.disable(_call_outside)(function, arguments, keywords)
    return result


def untraced(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function a graph break. The fastest paths inline this check instead."""

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if is_active():
            return outside(function, *arguments, **keywords)
        return function(*arguments, **keywords)

    return call
