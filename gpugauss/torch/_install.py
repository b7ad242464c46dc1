"""Attaching the override to PyTorch. It happens once, when an override is first entered."""

import functools
import importlib
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch

from gpugauss._util import dynamo, forks
from gpugauss.torch import _compiler, _functions, _kernels, _keys, _private
from gpugauss.torch._scope import NORMAL, Entry, scope

_lock = threading.RLock()


def _wrap(name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function that PyTorch looks up at each call. `wrapper` takes the original first."""
    module, _, attribute = name.partition(":")
    original = _private.find(name)

    @dynamo.untraced
    def replacement(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    setattr(sys.modules[module], attribute, replacement)


def _trunc_normal_(original: Any, tensor: Any, *given: Any, generator: Any = None) -> Any:
    """Replace PyTorch's version, which redraws until in bounds and so uses a varying key count."""
    # Our function would raise for equal bounds, and under a transform or a trace. PyTorch's own
    # then runs, on our other samplers.
    is_served = given[2] != given[3] and not (
        _private.is_transformed() or _private.is_jit_tracing()
    )
    if is_served and not tensor.is_meta and (generator is None or _keys.is_pytorchs(generator)):
        index = _keys.cuda_index(tensor) if torch.cuda.is_initialized() else -1
        if scope.level(generator, index, NORMAL) >= NORMAL:
            return _functions.trunc_normal_(tensor, *given, generator=generator)  # type: ignore[misc]
    return original(tensor, *given, generator=generator)


@functools.cache
def _library() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    with forks.importing("gpugauss.torch.override"):
        if torch.distributed.is_available():
            dtensor = importlib.import_module("gpugauss.torch._dtensor")
            dtensor.install(library)
            _wrap(_private.DTENSOR_FACTORY, dtensor.factory)
        _wrap(_private.TRUNC_NORMAL, _trunc_normal_)
        _compiler.install(library)
        _kernels.install(library)
    return library


def install() -> None:
    with _lock:
        _library()


_forget_compiled_code = functools.cache(_compiler.forget_compiled_code)


def enter(level: int) -> Entry:
    install()
    _forget_compiled_code()
    return scope.enter(level)
