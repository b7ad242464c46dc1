"""Replacing the kernels of PyTorch's samplers.

Autograd, vmap, TorchScript and tensor subclasses all dispatch above the kernel, so they keep their
behaviour. A replacement stays installed after an override ends, since `backward()` may still repeat
one of its draws. It forwards any other draw to PyTorch's original kernel.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from gpugauss.torch import _draws, _eager, _keys, _originals, _pages, _private, _repeats, _scope
from gpugauss.torch._eager import Step
from gpugauss.torch._levels import ALL, NORMAL
from gpugauss.torch._samplers import SAMPLERS, Function, Sampler, split_generator

# The highest level that applies to each back end. Some devices lack float64, which the higher level
# needs.
BACKENDS = {"CPU": ALL, "CUDA": ALL, "MPS": NORMAL, "XPU": NORMAL}
_FILLED_FROM_NUMBERS = (
    *("normal_", "uniform_", "exponential_", "log_normal_", "bernoulli_.float"),
    *("random_", "random_.to", "random_.from"),
)


@functools.lru_cache(maxsize=1024)
def _only_step(function: Function, dtype: torch.dtype, numbers: tuple[Any, ...]) -> Step | None:
    """Dry-run a sampler with a `draw` that fills nothing, to see whether it is a single step."""
    step: Step | None = function(
        lambda name, _, *parameters: _draws.only_step(name, dtype, *parameters), None, *numbers
    )
    return step


def _kernel(sampler: Sampler, backend: str) -> Callable[..., Any]:
    (name, needed, function), original = sampler, _originals.kernel(sampler.name, backend)
    is_native = backend == "CPU" or (backend == "CUDA" and not _eager.IS_ROCM)
    has_shortcut = is_native and name in _FILLED_FROM_NUMBERS

    @_private.never_compiled
    def kernel(*arguments: Any, **options: Any) -> Any:
        generator, given, named = None, arguments, options
        if options or not has_shortcut:
            generator, given, named = split_generator(arguments, options)
        tensor = arguments[0]
        if not (has_shortcut or isinstance(tensor, torch.Tensor)):
            tensor = options["out"] if "out" in options else arguments[1]
        if (key := _scope.key(generator, tensor, needed)) is None:
            if generator is not None and _repeats.overrides().level():
                return original(*given, **named, generator=_keys.rewound(generator))
            return original(*arguments, **options)
        if (  # PyTorch has made the other checks, and this halves the time of a small call.
            has_shortcut
            and (step := _only_step(function, tensor.dtype, given[1:]))
            and _eager.has_dense_memory(tensor)
            and _eager.write(step[0], tensor, tensor.get_device(), step[1], key)
        ):
            return tensor
        if tensor.nbytes >= _pages.MINIMUM and tensor.untyped_storage().resizable():
            _pages.prefer_huge(tensor)  # It may be newly allocated, as for `torch.randn`.
        return function(functools.partial(_draws.draw, key), *given, **named)

    return kernel


def install(library: torch.library.Library) -> None:
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of each replaced kernel.
        for sampler in SAMPLERS:
            for backend, level in BACKENDS.items():
                if sampler.level <= level and _private.has_kernel(f"aten::{sampler.name}", backend):
                    library.impl(sampler.name, _kernel(sampler, backend), backend)
