"""Giving `backward()` the noise of the forward pass, where it draws that noise again.

The forward pass hands two kinds of object to the backward pass, and each carries what is needed:

- A checkpoint saves PyTorch's generator states, and restores them to recompute. Each saved state
  has a `_Mark`: the override's level, and a bookmark for the draws that followed. So does a
  checkpoint that is not reentrant, since it may save no state.
- Code that keeps a seed is an `autograd.Function`. Its context has the levels of the draws that its
  `forward` made.
"""

import dataclasses
import functools
import gc
import threading
from collections.abc import Callable, Hashable
from typing import Any

import torch
import torch.utils.weak

from gpugauss.torch import _private
from gpugauss.torch._levels import IN_FORCE, OFF, Overrides
from gpugauss.torch._tape import Bookmark, Reader, Tape

_CHANGED = (
    "backward() is drawing noise again, but gpugauss.torch.override() began or ended in the middle"
    " of that part of the forward pass, so the gradient could be wrong. Enter the override around"
    " the whole forward pass, or call gpugauss.torch.enable() at the start of the program"
)
_TOO_MANY = (
    "a checkpoint has made too many draws for them all to be repeated, and this one has a"
    " generator, so the gradient could be wrong. Use smaller checkpoints, or pass no generator"
)


@dataclasses.dataclass
class _Repeat:
    """A part of the forward pass that this thread is running again."""

    backward: int  # the id of the backward pass. One that is nested in it makes its own draws.
    overrides: Overrides  # the level at its start, and any override that it has entered again
    reader: Reader | None = None
    has_levels: bool = False  # whether the reader has the level of each draw
    is_ambiguous: bool = False


@dataclasses.dataclass
class _Mark:
    """What a saved generator state carries."""

    level: int
    bookmark: Bookmark
    has_levels: bool = False
    backward: int = -1  # the backward pass in which it was saved, if any
    repeat: _Repeat | None = None  # what the thread was repeating then
    is_reused: bool = False  # whether a forward pass has restored it, and so uses it as a seed


class _Thread(threading.local):
    def __init__(self) -> None:
        self.tape = Tape()
        self.repeat: _Repeat | None = None
        self.function_levels: set[int] = set()  # of the draws in the latest Function's `forward`


_thread = _Thread()
_marks = torch.utils.weak.WeakIdKeyDictionary()  # An attribute would end up in users' saved files.
_sees_samplers = False  # It is true once PyTorch's kernels are replaced.


def _current() -> _Repeat | None:
    repeat = _thread.repeat
    return repeat if repeat and repeat.backward == _private.backward_id() else None


def overrides() -> Overrides:
    """Return the overrides that apply to this thread now."""
    repeat = _current()
    return repeat.overrides if repeat else IN_FORCE


def level_for_draw(is_counted: bool = True) -> int:
    """Return the level of a draw, and note it for `backward()`.

    A compiled graph asks any number of times for one call, so it must not be counted.
    """
    thread = _thread
    if thread.repeat and (repeat := _current()):
        level, reader = repeat.overrides.level(), repeat.reader
        was = reader.read("level") if reader and repeat.has_levels and is_counted else None
        if repeat.is_ambiguous or was not in (None, level):
            raise RuntimeError(_CHANGED)
    else:
        level = IN_FORCE.level()
    if thread.tape.pages and is_counted:
        thread.tape.write("level", level)
    # A Function's `forward` turns forward-mode differentiation off, and so does inference mode.
    if not (_private.is_forward_ad_enabled() or torch.is_inference_mode_enabled()):
        thread.function_levels.add(level)
    return level


def is_watched() -> bool:
    """Return whether a draw may be repeated later, or may be a repeat."""
    return bool(_thread.tape.pages or _thread.repeat)


def is_recomputing() -> bool:
    return bool((repeat := _current()) and repeat.reader)


def remember(name: Hashable, value: Any, weight: int = 1) -> None:
    _thread.tape.write(name, value, weight)


def recall(name: Hashable, is_needed: bool = True) -> Any:
    """Return what the forward pass remembered for this draw, or None if the draw is new."""
    if not ((repeat := _current()) and repeat.reader):
        return None
    value = repeat.reader.read(name)
    if value is None and is_needed and repeat.reader.is_cut_short:
        raise RuntimeError(_TOO_MANY)
    return value


def _new_mark() -> _Mark:
    place = _private.backward_id(), _thread.repeat
    return _Mark(overrides().level(), _thread.tape.bookmark(), _sees_samplers, *place)


def _repeat_from(mark: _Mark) -> _Repeat:
    reader = Reader(mark.bookmark)
    return _Repeat(_private.backward_id(), Overrides(mark.level), reader, mark.has_levels)


@_private.never_compiled
def _within(repeat: _Repeat, function: Callable[..., Any], /, *given: Any, **options: Any) -> Any:
    outer = _thread.repeat
    try:
        _thread.repeat = repeat
        return function(*given, **options)
    finally:
        _thread.repeat = outer


def _carrying(original: Callable[..., None]) -> Callable[..., None]:
    @_private.never_compiled
    def start_checkpoint(frame: Any, recompute: Any, *given: Any, **options: Any) -> None:
        mark = _new_mark()

        def again(*inputs: Any, **keywords: Any) -> Any:
            return _within(_repeat_from(mark), recompute, *inputs, **keywords)

        original(frame, again, *given, **options)

    return start_checkpoint


def _marking(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    @_private.never_compiled
    def get_rng_state(*arguments: Any, **options: Any) -> Any:
        state = original(*arguments, **options)
        _marks[state] = _new_mark()
        return state

    return get_rng_state


def _restoring(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    @_private.never_compiled
    def set_rng_state(new_state: Any, *arguments: Any, **options: Any) -> Any:
        result = original(new_state, *arguments, **options)
        if (mark := _marks.get(new_state)) is None:
            pass
        elif (backward := _private.backward_id()) < 0:
            mark.is_reused = True
        elif backward == mark.backward:  # as at the end of `fork_rng`
            _thread.repeat = mark.repeat
        elif not (mark.is_reused and _current()):
            _thread.repeat = _repeat_from(mark)
        return result

    return set_rng_state


def watch_checkpoints() -> None:
    """Wrap the start of a checkpoint, and the functions that save and restore generators."""
    _private.CheckpointFrame.__init__ = _carrying(_private.CheckpointFrame.__init__)
    for modules in (torch, torch.random), (torch.cuda, torch.cuda.random):
        wrappers = _marking(modules[0].get_rng_state), _restoring(modules[0].set_rng_state)
        for module in modules:
            module.get_rng_state, module.set_rng_state = wrappers
    # A checkpoint may already be waiting for its backward pass. It ran with no override.
    size, nothing = torch.default_generator.get_state().shape, Tape().bookmark()
    for found in gc.get_objects():
        if type(found) is torch.Tensor and found.dtype is torch.uint8 and not found.is_nested:  # noqa: SIM102
            if found.shape == size:
                _marks[found] = _Mark(OFF, nothing)


@_private.never_compiled
def _start_function(context: Any) -> None:
    if _private.is_forward_ad_enabled():  # Otherwise it is within another Function's `forward`.
        _thread.function_levels = set()
    # torch.func puts a Function of its own around the user's, and only that one's `backward` runs.
    is_around = _private.is_transformed()
    context._gpugauss_levels = {overrides().level()} if is_around else _thread.function_levels


def _as_in_forward(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    @_private.never_compiled
    def apply(context: Any, *gradients: Any) -> Any:
        # Only a context from before the first override has no levels.
        if not (levels := getattr(context, "_gpugauss_levels", {OFF})):
            return original(context, *gradients)
        as_then = Overrides(min(levels))
        repeat = _Repeat(_private.backward_id(), as_then, is_ambiguous=len(levels) > 1)
        return _within(repeat, original, context, *gradients)

    return apply


def watch_functions() -> None:
    """Wrap the start and the `backward` of each Function. Call it as the kernels are replaced."""
    global _sees_samplers
    context = _private.FunctionContext
    context.__init__ = _start_function
    for name in {"apply", "apply_boxed"} & vars(context).keys():  # The second is in newer versions.
        setattr(context, name, _as_in_forward(getattr(context, name)))
    _sees_samplers = True
