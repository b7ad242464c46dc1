"""Replacing PyTorch's samplers with ours, in code that does not call gpugauss itself."""

import functools
import inspect
import io
import weakref
from collections.abc import Callable
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

import numpy as np
import torch

from gpugauss._util import dynamo
from gpugauss._util.docstrings import documented
from gpugauss.torch import _compiler, _install, _private, _repeats
from gpugauss.torch._levels import IN_FORCE, LEVELS

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Samplers: TypeAlias = Literal["all", "normal"]


# Inside a traced function, two operators mark where an override begins and ends. If the graph is
# run directly, they enter and leave the override. If it is compiled further, our operators replace
# its samplers, and the markers are removed.
_open: dict[int, Any] = {}  # the finalizer that ends each override, by its token's address


def _close(address: int, active: list[None]) -> None:
    del _open[address]
    active.pop()


@torch.library.custom_op("gpugauss::enter_override", mutates_args=())
def _enter_marker(level: int) -> torch.Tensor:
    """Return a token. After an exception, the override ends when the token is freed."""
    token = torch.from_numpy(np.zeros(1, np.uint8))
    _install.prepare()
    address, active = token.data_ptr(), _repeats.overrides().active[level]
    _open[address] = weakref.finalize(token.untyped_storage(), _close, address, active)
    active.append(None)
    return token


@torch.library.custom_op("gpugauss::leave_override", mutates_args=())
def _leave_marker(token: torch.Tensor) -> None:
    if token.data_ptr() not in _open:
        raise RuntimeError(
            "override() was entered in one compiled graph and left outside it, so it did not apply;"
            " use it in a with statement, or around the compiled function"
        )
    _open[token.data_ptr()]()


def _enter_traced(mode: Any, _: Any, __: Any, arguments: Any, ___: Any) -> torch.Tensor:
    _install.install()
    _compiler.trace(mode).entered.append(arguments[0])
    with mode:
        return torch.empty(1, dtype=torch.uint8, device="cpu")


def _leave_traced(mode: Any, *_: Any) -> None:
    _compiler.trace(mode).entered.pop()


for _mode in _private.FakeTensorMode, _private.FunctionalTensorMode:
    _enter_marker.register_torch_dispatch(_mode, _enter_traced)
    _leave_marker.register_torch_dispatch(_mode, _leave_traced)
torch.fx.node.has_side_effect(torch.ops.gpugauss.leave_override.default)


def _level(samplers: object) -> int:
    if not isinstance(samplers, str) or samplers not in LEVELS:
        raise ValueError(f"samplers must be 'all' or 'normal', not {samplers!r}")
    return LEVELS[samplers]


def _is_traced() -> bool:
    return bool(torch.compiler.is_dynamo_compiling() or torch.compiler.is_exporting())


class _Closer(io.IOBase):
    """Its `__exit__` is written in C, and calls only `close`."""

    def __init__(self, close: Callable[[], None]) -> None:
        self.close = close  # type: ignore[method-assign]

    def __del__(self) -> None:
        """Unlike a file, do not close when freed."""


_CLOSERS = {level: _Closer(active.pop) for level, active in IN_FORCE.active.items()}


@documented
class override:
    """Replace PyTorch's samplers with ones that give the same values on every device.

    Use it as a context manager or as a decorator. While it is active, it applies to all threads,
    and to the processes that `multiprocessing` starts. If `backward()` repeats a draw later, as it
    does for a checkpoint, it gets the same noise.

    Parameters
    ----------
    {samplers}

    Raises
    ------
    ValueError
        If `samplers` is neither "all" nor "normal".

    Notes
    -----
    Outside the normal family, a sampler that is given its own `generator` keeps PyTorch's values.
    Some other values also differ between devices: those of `poisson`, `binomial`, `cauchy_`,
    `geometric_` and the gamma and Dirichlet samplers, dropout inside fused attention or a cuDNN
    RNN, and the kernels of other libraries.

    Examples
    --------
    >>> import torch, gpugauss.torch as gt
    >>> _ = torch.manual_seed(0)
    >>> with gt.override():
    ...     torch.randn(3)
    tensor([ 0.8328, -0.1237,  0.0740])
    >>> _ = torch.manual_seed(0)
    >>> gt.randn(3)
    tensor([ 0.8328, -0.1237,  0.0740])
    """

    def __init__(self, samplers: Samplers = "all") -> None:
        self._samplers, self._level = samplers, _level(samplers)
        # What ends each use of it that a graph or a recomputation has entered.
        self._entries: list[Any] = []
        if type(self) is override and not _is_traced():  # Dynamo accepts only a plain `__exit__`.
            self.__class__ = _EagerOverride

    @_private.never_compiled
    def __enter__(self) -> "override":
        if _is_traced():
            self._entries.append(_enter_marker(self._level))
            return self
        _install.prepare()
        overrides = _repeats.overrides()
        active = overrides.active[self._level]
        if overrides is not IN_FORCE:
            self._entries.append(active)
        active += (None,)  # Ctrl-C can arrive after a call, but not between this and the block.
        return self

    @_private.never_compiled
    def __exit__(self, *_: object) -> None:
        entry = self._entries.pop() if self._entries else IN_FORCE.active[self._level]
        if isinstance(entry, torch.Tensor):
            _leave_marker(entry)
        else:
            entry.pop()

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """Decorate a function, so that the override is active during each call of it.

        Parameters
        ----------
        function : callable
            The function to wrap.

        Returns
        -------
        wrapper : callable
            A function with the same arguments and result.

        Raises
        ------
        TypeError
            If `function` is a class, a generator function or an `async` function. Use a `with`
            statement inside it instead.

        Examples
        --------
        >>> import torch, gpugauss.torch as gt
        >>> @gt.override()
        ... def noise():
        ...     return torch.randn(3, generator=torch.Generator().manual_seed(0))
        >>> noise()
        tensor([ 0.8328, -0.1237,  0.0740])
        """
        if inspect.isclass(function):
            raise TypeError(f"override() cannot decorate the class {function!r}; decorate a method")
        kinds = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
        if any(is_kind(function) for is_kind in kinds):
            raise TypeError(
                f"the body of {function!r} runs after the call has returned, when the override"
                " would have ended; use a with statement inside it"
            )

        @functools.wraps(function)
        def overridden(*arguments: Any, **options: Any) -> Result:
            with override(self._samplers):
                return function(*arguments, **options)

        return overridden


class _ExitInC:
    """Gives a `with` statement an exit that runs no Python code, where that is enough.

    Ctrl-C can arrive as a Python function starts, before any `try` in it. An `__exit__` in Python
    could therefore leave the override on.
    """

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None or _is_traced() or _repeats.overrides() is not IN_FORCE:
            return override.__exit__.__get__(instance, owner)
        return _CLOSERS[instance._level].__exit__


class _EagerOverride(override):
    __exit__ = _ExitInC()


@documented
@dynamo.untraced
def enable(samplers: Samplers = "all") -> None:
    """Turn `override` on for the rest of the process.

    Call it once, at the start of a program. It cannot be turned off.

    Parameters
    ----------
    {samplers}

    Raises
    ------
    ValueError
        If `samplers` is neither "all" nor "normal".

    Examples
    --------
    >>> import torch, gpugauss.torch as gt
    >>> gt.enable()  # doctest: +SKIP
    >>> torch.randn(3, generator=torch.Generator().manual_seed(0))  # doctest: +SKIP
    tensor([ 0.8328, -0.1237,  0.0740])
    """
    _install.enable(_level(samplers))
