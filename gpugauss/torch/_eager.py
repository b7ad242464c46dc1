"""Filling real tensors: each from the next samples of one cursor, on the tensor's own device."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from gpugauss._backends import devices
from gpugauss._backends.protocol import Backend
from gpugauss._distributions import normal, truncated
from gpugauss._distributions.base import Factory
from gpugauss._draw import arguments, arrays, quick
from gpugauss._draw.draw import Drawer
from gpugauss._sequence.cursor import BaseCursor, Cursor
from gpugauss._sequence.pcg import PcgState
from gpugauss._util import dynamo
from gpugauss._util import tensors as checks
from gpugauss.batch import BatchGenerator
from gpugauss.generator import Generator
from gpugauss.torch import _keys, _pages, _shards
from gpugauss.torch._keys import AnyGenerator, KeyCursor, RowsCursor

Parameters = tuple[float, ...]
PLAIN = (torch.Tensor, torch.nn.Parameter)


class Operation(NamedTuple):
    make: Factory
    adds: bool = False  # The tensor itself is the first parameter.


OPERATIONS = {
    "randn": Operation(normal.standard),
    "normal_": Operation(normal.shifted),
    "trunc_normal_": Operation(truncated.truncated),
    "add_noise_": Operation(normal.signed, adds=True),
}


@functools.cache
def _backend(index: int) -> Backend:
    return devices.backend("cpu" if index < 0 else f"cuda:{index}")


def require_floating(dtype: torch.dtype) -> None:
    if not (dtype.is_floating_point or dtype.is_complex):
        raise TypeError(f"dtype must be a floating or complex one, not {dtype}")


def refuse_repeats() -> None:
    functorch = torch._C._functorch
    for level in functorch.get_interpreter_stack() or ():
        if level.key() == functorch.TransformType.Vmap:
            raise RuntimeError("vmap would give each element the same noise; draw it outside vmap")
    if torch._C._is_tracing():
        checks.refuse_tracing()


def _as_real(
    operation: Operation, tensor: Any, given: Parameters
) -> tuple[Operation, Any, Parameters]:
    """As in PyTorch, both parts of a complex value have the mean, and half of the variance."""
    if operation.make is truncated.truncated:
        raise TypeError(f"a truncated normal is real, and the tensor holds {tensor.dtype}")
    *mean, scale = given or (0.0, 1.0)
    operation = operation if given else OPERATIONS["normal_"]
    return operation, torch.view_as_real(tensor), (*mean, scale * math.sqrt(0.5))


def fill_one(
    cursor: BaseCursor, operation: Operation, tensor: Any, given: Parameters, own: Any = None
) -> None:
    """`own` is the back end that a capturable cursor is tied to."""
    tensor = tensor.detach()
    if operation is OPERATIONS["randn"]:  # The tensor is new.
        _pages.prefer_huge(tensor)
    if tensor.is_complex():
        operation, tensor, given = _as_real(operation, tensor, given)
    if not (tensor.is_cpu or tensor.is_cuda):  # Any other device gets its values from the CPU.
        fill_one(cursor, operation, staged := tensor.cpu(), given, own)
        tensor.copy_(staged)
        return
    if cursor.rows and tensor.shape[:1] != cursor.rows:
        shape = tuple(tensor.shape)
        raise ValueError(
            f"there are {cursor.rows[0]} generators, one a row, but the shape is {shape}"
        )
    drawer = Drawer("", own or _backend(tensor.get_device()), cursor)
    drawer.draw_any(operation.make, (tensor,) * operation.adds + given, None, None, tensor)


def _check(operation: Operation, tensor: Any, given: Parameters, cursor: Cursor) -> None:
    """Refuse now what a draw would, so that no call stops halfway through its tensors."""
    local = _shards.local(tensor)
    if local.is_complex():
        operation, local, given = _as_real(operation, local, given)
    backend = _backend(local.get_device() if local.is_cuda else -1)
    if given:
        given = (0.0, *given) if operation.adds else given
        arguments.checked_numbers(operation.make(local.dtype), given, backend)
    if local.is_cpu or local.is_cuda:
        arrays.borrow_out(local.detach(), backend)
    if cursor.rows and (local is not tensor or tensor.shape[:1] != cursor.rows):
        raise ValueError(
            f"there are {cursor.rows[0]} generators, one for each row of a plain tensor, but this"
            f" is a {type(tensor).__name__} of shape {tuple(tensor.shape)}"
        )


def _fill_from(
    cursor: Cursor, operation: Operation, tensors: Sequence[Any], given: Parameters, own: Any = None
) -> None:
    if len(tensors) > 1 or _shards.meshes(tensors):
        for tensor in tensors:
            _check(operation, tensor, given, cursor)
    for tensor in tensors:
        if _shards.is_sharded(tensor):
            for part, piece in _shards.pieces(
                tensor, cursor, operation.make(tensor.dtype.to_real()).method
            ):
                fill_one(part, operation, piece, given)
        else:
            fill_one(cursor, operation, tensor, given, own)


def _fill_quickly(
    name: str, tensors: Sequence[Any], given: Parameters, take: Any, cursor: Cursor | None = None
) -> bool:
    """Offer plain real tensors to the fast path. Return whether it has filled them."""
    first, is_new = tensors[0], name == "randn"
    dtype, index = first.dtype, first.get_device()
    for tensor in tensors:
        if type(tensor) not in PLAIN or not (tensor.is_cpu or tensor.is_cuda):
            return False
        is_dense = tensor.is_contiguous() if is_new else checks.is_dense(tensor, index)
        if not is_dense or tensor.dtype is not dtype:
            return False
    if dtype.is_complex:
        return False
    operation = OPERATIONS[name]
    parameters = (first, *given) if operation.adds else given
    return quick.fill_tensors(
        _backend(index), take, cursor, operation.make, parameters, tensors, (), is_new
    )


def fill_by_key(
    name: str, tensors: Sequence[Any], given: Parameters, key: Callable[[], bytes]
) -> None:
    """`key` returns the packed start of the call's stream."""
    if tensors and _fill_quickly(name, tensors, given, lambda _, __: (PcgState.unpack(key()), 0)):
        return
    meshes = _shards.meshes(tensors)
    cursor = KeyCursor(lambda: _shards.agreed(meshes, key()))
    _fill_from(cursor, OPERATIONS[name], tensors, given)
    cursor.start()  # Each call takes a key, even if it has no values.


def fill(
    name: str, tensors: Sequence[Any], given: Parameters, generator: "AnyGenerator | None"
) -> None:
    if dynamo.is_active():
        dynamo.outside(fill, name, tensors, given, generator)
        return
    if generator is None:
        fill_by_key(name, tensors, given, _keys.next_start)
        return
    refuse_repeats()
    checks.refuse_tracing()
    if isinstance(generator, torch.Generator):
        fill_by_key(name, tensors, given, functools.partial(_keys.next_start, generator))
    elif isinstance(generator, Generator | BatchGenerator):
        backend, cursor = generator._drawer.backend, generator._drawer.cursor
        is_quick = type(cursor) is Cursor and tensors
        if not (is_quick and _fill_quickly(name, tensors, given, cursor.take, cursor)):
            own = None if cursor.capture_refusal else backend
            _fill_from(cursor, OPERATIONS[name], tensors, given, own)
    elif isinstance(generator, list | tuple) and all(
        isinstance(g, torch.Generator) for g in generator
    ):
        _fill_from(rows := RowsCursor(generator), OPERATIONS[name], tensors, given)
        rows.start()
    else:
        raise TypeError(
            "generator must be a torch.Generator, a list of them, a gpugauss.Generator or a"
            f" BatchGenerator, not {generator!r}"
        )
