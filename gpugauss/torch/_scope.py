"""Deciding whether one of PyTorch's samplers makes our draw or its own."""

import threading
from collections.abc import Callable
from typing import Any

import torch

from gpugauss.torch import _keys, _repeats
from gpugauss.torch._levels import ALL, OFF

_IN_A_GRAPH = (
    "gpugauss.torch.override() replaces this sampler, and a replay would repeat its numbers;"
    " capture the graph where the override is off"
)
_paused: set[int] = set()  # threads


def without_override(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a function, and leave its draws to PyTorch."""
    if (thread := threading.get_ident()) in _paused:
        return function(*arguments, **options)
    try:
        _paused.add(thread)
        return function(*arguments, **options)
    finally:
        _paused.discard(thread)


def level(is_counted: bool = True) -> int:
    """Return the override's level for this thread's next draw."""
    if _paused and threading.get_ident() in _paused:
        return OFF
    return _repeats.level_for_draw(is_counted)


def key(generator: torch.Generator | None, tensor: Any, needed: int) -> _keys.Key | None:
    """Return a function that takes a sampler's key, or None to use PyTorch's own kernel.

    `needed` is the lowest level that overrides the sampler.
    """
    if generator is not None:
        # Libraries rebuild constants from generators of their own, such as a split of a data set.
        is_private = needed == ALL and not _keys.is_default(generator)
        if is_private or not _keys.is_pytorchs(generator):
            return None
    if level() < needed:
        return None
    _keys.refuse_capture(index := _keys.cuda_index(tensor), _IN_A_GRAPH)
    return _keys.source(generator, index, is_sampler=True)
