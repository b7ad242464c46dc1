"""Attaching the override to PyTorch. Most of it waits until an override is first entered."""

import functools
import importlib
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch

from gpugauss._util import dynamo, forks
from gpugauss.torch import _compiler, _functions, _kernels, _private, _repeats, _scope, _workers
from gpugauss.torch._levels import IN_FORCE, NORMAL

_lock = threading.RLock()


def _wrap(name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function that PyTorch looks up at each call. `wrapper` takes the original first."""
    module, _, attribute = name.partition(":")
    original = _private.find(name)

    @dynamo.untraced
    def replacement(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    setattr(sys.modules[module], attribute, replacement)


def _trunc_normal_arguments(
    tensor: Any, mean: Any, std: Any, a: Any, b: Any, generator: Any = None
) -> tuple[Any, ...]:
    return tensor, mean, std, a, b, generator


def _trunc_normal_(original: Any, *arguments: Any, **options: Any) -> Any:
    """Replace PyTorch's version, which redraws until in bounds and so uses a varying key count."""
    try:
        tensor, mean, std, a, b, generator = _trunc_normal_arguments(*arguments, **options)
    except TypeError:  # PyTorch may have gained a parameter.
        return original(*arguments, **options)
    # Our function would raise for equal bounds, and under a transform or a trace. PyTorch's own
    # then runs, on our other samplers.
    is_traced = _private.is_transformed() or _private.is_jit_tracing()
    is_served = a != b and not (is_traced or tensor.is_meta or torch.compiler.is_exporting())
    if is_served and _scope.key(generator, tensor, NORMAL):
        return _functions.trunc_normal_(tensor, mean, std, a, b, generator)
    return original(*arguments, **options)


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
        _repeats.watch_functions()
    return library


def install() -> None:
    with _lock:
        _library()


_forget_compiled_code = functools.cache(_compiler.forget_compiled_code)


def prepare() -> None:
    """Do all that must come before an override begins."""
    install()
    _forget_compiled_code()
    _workers.hand_on(enable)


def enable(level: int) -> None:
    prepare()
    IN_FORCE.active[level].append(None)


# Checkpoints and processes that are made before the first override need these too.
_repeats.watch_checkpoints()
_workers.hand_on(enable)
