"""Filling real tensors: each from the next samples of one cursor, on the tensor's own device."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from gpugauss import _draw
from gpugauss._backends import devices
from gpugauss._backends.protocol import Backend
from gpugauss._distributions import normal, truncated
from gpugauss._distributions.base import Factory
from gpugauss._draw import arguments, arrays, quick_cpu, quick_cuda
from gpugauss._sequence.cursor import Cursor, PartCursor
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import Span
from gpugauss._util import dynamo
from gpugauss._util import tensors as checks
from gpugauss.batch import BatchGenerator
from gpugauss.generator import Generator
from gpugauss.torch import _keys, _pages, _shards
from gpugauss.torch._keys import AnyGenerator, KeyCursor, RowsCursor

Parameters = tuple[float, ...]
PLAIN = (torch.Tensor, torch.nn.Parameter)


class Kind(NamedTuple):
    make: Factory
    adds: bool = False  # The tensor itself is the first parameter.


KINDS = {
    "randn": Kind(normal.standard),
    "normal_": Kind(normal.shifted),
    "trunc_normal_": Kind(truncated.truncated),
    "add_noise_": Kind(normal.signed, adds=True),
}


@functools.cache
def _backend(index: int) -> Backend:
    return devices.backend("cpu" if index < 0 else f"cuda:{index}")


def require_floating(dtype: torch.dtype) -> None:
    if not (dtype.is_floating_point or dtype.is_complex):
        raise TypeError(f"dtype must be a floating or complex one, not {dtype}")


def refuse_repeats() -> None:
    functorch = torch._C._functorch
    levels = functorch.get_interpreter_stack() or ()
    if any(level.key() == functorch.TransformType.Vmap for level in levels):
        raise RuntimeError("vmap would give each element the same noise; draw it outside vmap")
    if torch.jit.is_tracing():
        raise RuntimeError("torch.jit.trace cannot record these draws; use torch.export")


def _as_real(kind: Kind, tensor: Any, given: Parameters) -> tuple[Kind, Any, Parameters]:
    """As in PyTorch, both parts of a complex value have the mean, and half of the variance."""
    if kind.make is truncated.truncated:
        raise TypeError(f"a truncated normal is real, and the tensor holds {tensor.dtype}")
    *mean, scale = given or (0.0, 1.0)
    kind = kind if given else KINDS["normal_"]
    return kind, torch.view_as_real(tensor), (*mean, scale * math.sqrt(0.5))


def fill_one(cursor: Cursor, kind: Kind, tensor: Any, given: Parameters, own: Any = None) -> None:
    """`own` is the back end that a capturable cursor is tied to."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    if kind is KINDS["randn"]:  # The tensor is new.
        _pages.prefer_huge(tensor)
    if tensor.is_complex():
        kind, tensor, given = _as_real(kind, tensor, given)
    if not (tensor.is_cpu or tensor.is_cuda):  # Any other device gets its values from the CPU.
        fill_one(cursor, kind, staged := tensor.cpu(), given, own)
        tensor.copy_(staged)
        return
    if cursor.rows and tensor.shape[:1] != cursor.rows:
        shape = tuple(tensor.shape)
        raise ValueError(
            f"there are {cursor.rows[0]} generators, one a row, but the shape is {shape}"
        )
    drawer = _draw.drawer("", own or _backend(tensor.get_device()), cursor)
    drawer.draw(kind.make, (tensor, *given) if kind.adds else given, None, None, tensor)


def _check(kind: Kind, tensor: Any, given: Parameters, cursor: Cursor) -> None:
    """Refuse now what a draw would, so that no call stops halfway through its tensors."""
    local = _shards.local(tensor)
    if local.is_complex():
        kind, local, given = _as_real(kind, local, given)
    backend = _backend(local.get_device() if local.is_cuda else -1)
    if given:
        given = (0.0, *given) if kind.adds else given
        arguments.checked_numbers(kind.make(local.dtype), given, backend)
    if local.is_cpu or local.is_cuda:
        arrays.borrow_out(local.detach(), backend)
    if cursor.rows and (local is not tensor or tensor.shape[:1] != cursor.rows):
        raise ValueError(
            f"there are {cursor.rows[0]} generators, one for each row of a plain tensor, but this"
            f" is a {type(tensor).__name__} of shape {tuple(tensor.shape)}"
        )


def _fill_from(
    cursor: Cursor, kind: Kind, tensors: Sequence[Any], given: Parameters, own: Any = None
) -> None:
    if len(tensors) > 1 or _shards.meshes(tensors):
        for tensor in tensors:
            _check(kind, tensor, given, cursor)
    for tensor in tensors:
        if _shards.is_sharded(tensor):
            for part, piece in _shards.pieces(
                tensor, cursor, kind.make(tensor.dtype.to_real()).method
            ):
                fill_one(part, kind, piece, given)
        else:
            fill_one(cursor, kind, tensor, given, own)
    if isinstance(cursor, KeyCursor | RowsCursor):
        cursor.start()  # Each call takes a key, even if it has no values.


@functools.lru_cache(maxsize=256)
def _prepared(kind: Kind, dtype: torch.dtype, index: int, given: Parameters) -> Any:
    backend, distribution = _backend(index), kind.make(dtype)
    given = (0.0, *given) if kind.adds else given
    numbers = arguments.checked_numbers(distribution, given, backend)[0]
    writer: Any = quick_cpu.writer if index < 0 else quick_cuda.writer
    return functools.partial(writer, backend, distribution, numbers, kind.adds)


def _fill_quickly(
    kind: Kind, tensors: Sequence[Any], given: Parameters, key: Callable[[], bytes], is_new: bool
) -> bool:
    """Serve contiguous tensors of one real dtype on one device, in few steps, or decline."""
    dtype, index = tensors[0].dtype, tensors[0].get_device()
    for tensor in tensors:
        if type(tensor) not in PLAIN or not (tensor.is_cpu or tensor.is_cuda):
            return False
        if not is_new:
            checks.require_plain(tensor, "a tensor")
            if tensor.dtype != dtype or tensor.get_device() != index:
                return False
        if not tensor.is_contiguous():
            return False
    write, most = (None, 0) if dtype.is_complex else _prepared(kind, dtype, index, given)()
    if not write:
        return False
    state, first = _keys.packed_start(key()), 0
    if not is_new:
        checks.mark_written(tensors)
    for tensor in tensors:
        count, address = tensor.numel(), tensor.data_ptr()
        if count > most or address % tensor.itemsize:
            fill_one(PartCursor(Span(PcgState.unpack(state), first)), kind, tensor, given)
        elif count:
            write(address, state, first, count)
        first += count
    return True


def fill_by_key(
    name: str, tensors: Sequence[Any], given: Parameters, key: Callable[[], bytes]
) -> None:
    kind = KINDS[name]
    if tensors and _fill_quickly(kind, tensors, given, key, name == "randn"):
        return
    meshes = _shards.meshes(tensors)
    _fill_from(KeyCursor(lambda: _shards.agreed(meshes, key())), kind, tensors, given)


@dynamo.untraced
def fill(
    name: str, tensors: Sequence[Any], given: Parameters, generator: "AnyGenerator | None"
) -> None:
    if generator is None:
        fill_by_key(name, tensors, given, _keys.next_key)
        return
    refuse_repeats()
    if isinstance(generator, torch.Generator):
        fill_by_key(name, tensors, given, functools.partial(_keys.next_key, generator))
    elif isinstance(generator, Generator | BatchGenerator):
        backend, cursor = generator._drawer.backend, generator._drawer.cursor
        _fill_from(cursor, KINDS[name], tensors, given, None if cursor.capture_refusal else backend)
    elif isinstance(generator, list | tuple) and all(
        isinstance(g, torch.Generator) for g in generator
    ):
        _fill_from(RowsCursor(generator), KINDS[name], tensors, given)
    else:
        raise TypeError(
            "generator must be a torch.Generator, a list of them, a gpugauss.Generator or a"
            f" BatchGenerator, not {generator!r}"
        )
