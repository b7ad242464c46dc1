"""Filling real tensors: each from the next samples of one cursor, on the tensor's own device."""

import contextlib
import copy
import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

from gpugauss._backends import devices
from gpugauss._backends.protocol import Backend
from gpugauss._distributions import lognormal, normal, samplers, truncated, uniform
from gpugauss._distributions.base import Factory
from gpugauss._draw import arguments, arrays, quick
from gpugauss._draw.draw import Drawer
from gpugauss._sequence.cursor import BaseCursor, Cursor
from gpugauss._sequence.pcg import PcgState
from gpugauss._util import dynamo
from gpugauss._util import tensors as checks
from gpugauss.batch import BatchGenerator
from gpugauss.generator import Generator
from gpugauss.torch import _keys, _pages, _repeats, _shards
from gpugauss.torch._cursors import KeyCursor, KeyState, RowsCursor
from gpugauss.torch._keys import Key
from gpugauss.torch._private import is_jit_tracing

AnyGenerator: TypeAlias = "torch.Generator | Sequence[torch.Generator] | Generator | BatchGenerator"
Parameters = tuple[Any, ...]
Step = tuple[str, Parameters]  # one of OPERATIONS, with its parameters
PLAIN = (torch.Tensor, torch.nn.Parameter)
_OUR_GENERATORS = (Generator, BatchGenerator)
IS_ROCM = torch.version.hip is not None  # ROCm tensors report `is_cuda`.


class Operation(NamedTuple):
    make: Factory
    adds: bool = False  # whether the tensor itself is the first parameter


OPERATIONS = {
    "randn": Operation(normal.standard),  # for a new tensor, which needs fewer checks
    "standard_normal_": Operation(normal.standard),
    "normal_": Operation(normal.shifted),
    "trunc_normal_": Operation(truncated.truncated),
    "add_noise_": Operation(normal.signed, adds=True),
    "uniform_": Operation(uniform.interval),
    "log_normal_": Operation(lognormal.lognormal),
    "exponential_": Operation(samplers.exponential),
    "bernoulli_": Operation(samplers.bernoulli),
    "words_": Operation(samplers.signed_words),
    "integers_": Operation(samplers.integers),
    "carried_integers_": Operation(samplers.integers, adds=True),
}


@functools.cache
def _backend(index: int) -> Backend:
    return devices.backend("cpu" if index < 0 else f"cuda:{index}")


def _is_native(tensor: Any) -> Any:
    """Return whether a back end can write this tensor. Other tensors are filled via the CPU."""
    return tensor.is_cpu or (tensor.is_cuda and not IS_ROCM)


def new(size: Sequence[int], **options: Any) -> Any:
    _pages.prefer_huge(tensor := torch.empty(size, **options))
    return tensor


def require_floating(dtype: torch.dtype) -> None:
    if not (dtype.is_floating_point or dtype.is_complex):
        raise TypeError(f"dtype must be floating-point or complex, not {dtype}")


def raise_for_vmap() -> None:
    raise RuntimeError(checks.SAME_NOISE)


def require_fresh_noise() -> None:
    checks.refuse_vmap()
    if is_jit_tracing():
        checks.refuse_tracing()


def _as_real(
    operation: Operation, tensor: Any, given: Parameters
) -> tuple[Operation, Any, Parameters]:
    """View a complex draw as a real one.

    As in PyTorch, each part of a complex normal has the given mean and half the variance.
    """
    if operation.make is uniform.interval:
        return operation, torch.view_as_real(tensor), given
    if operation.make not in (normal.standard, normal.shifted, normal.signed):
        kind = "a truncated normal" if operation.make is truncated.truncated else "this sampler"
        raise TypeError(f"{kind} is real, and the tensor holds {tensor.dtype}")
    *mean, scale = given or (0.0, 1.0)
    operation = operation if given else OPERATIONS["normal_"]
    return operation, torch.view_as_real(tensor), (*mean, scale * math.sqrt(0.5))


@contextlib.contextmanager
def _in_pytorchs_words(operation: Operation) -> Iterator[None]:
    """Have an error use the names of PyTorch's parameters, and not those of a `Generator`'s."""
    names = {"loc": "mean", "scale": "alpha" if operation.adds else "std", "low": "a", "high": "b"}
    try:
        yield
    except (TypeError, ValueError) as error:
        text = re.sub(r"\b(loc|scale|low|high)\b", lambda match: names[match[1]], str(error))
        error.args = (re.sub("^out ", "the tensor ", text),)
        raise


def _fill_one(
    cursor: BaseCursor, operation: Operation, tensor: Any, given: Parameters, own: Any = None
) -> None:
    """Fill one tensor. `own` is the back end that a capturable cursor is tied to, if any."""
    tensor = tensor.detach()
    if operation is OPERATIONS["randn"]:
        _pages.prefer_huge(tensor)
    if tensor.is_complex():
        operation, tensor, given = _as_real(operation, tensor, given)
    if not _is_native(tensor):
        on_cpu = tuple(x.cpu() if isinstance(x, torch.Tensor) else x for x in given)
        _fill_one(cursor, operation, staged := tensor.cpu(), on_cpu, own)
        tensor.copy_(staged)
        return
    if cursor.rows and tensor.shape[:1] != cursor.rows:
        shape = tuple(tensor.shape)
        raise ValueError(
            f"there are {cursor.rows[0]} generators, one per row, but the shape is {shape}"
        )
    drawer = Drawer("", own or _backend(tensor.get_device()), cursor)
    with _in_pytorchs_words(operation):
        drawer.draw_any(operation.make, (tensor,) * operation.adds + given, None, None, tensor)


def _check(operation: Operation, tensor: Any, given: Parameters, rows: tuple[int, ...]) -> None:
    """Raise now whatever the draw would, so that a call never stops partway through its tensors."""
    local = _shards.local(tensor)
    if local.is_complex():
        operation, local, given = _as_real(operation, local, given)
    backend = _backend(local.get_device() if _is_native(local) else -1)
    with _in_pytorchs_words(operation):
        if given:
            given = (0.0, *given) if operation.adds else given
            arguments.checked_numbers(operation.make(local.dtype), given, backend)
        if _is_native(local):
            arrays.borrow_out(local.detach(), backend)
    if rows and (local is not tensor or tensor.shape[:1] != rows):
        raise ValueError(
            f"there are {rows[0]} generators, one for each row of a plain tensor, but this"
            f" is a {type(tensor).__name__} of shape {tuple(tensor.shape)}"
        )


def _fill_from(
    cursor: Cursor, operation: Operation, tensors: Sequence[Any], given: Parameters, own: Any = None
) -> None:
    if len(tensors) > 1 or _shards.meshes(tensors):
        for tensor in tensors:
            _check(operation, tensor, given, cursor.rows)
    for tensor in tensors:
        if _shards.is_sharded(tensor):
            method = operation.make(tensor.dtype.to_real()).method
            for part, piece in _shards.pieces(tensor, cursor, method):
                _fill_one(part, operation, piece, given)
        else:
            _fill_one(cursor, operation, tensor, given, own)


def _fill_quickly(
    name: str, tensors: Sequence[Any], given: Parameters, take: Any, cursor: Cursor | None = None
) -> bool:
    """Try the fast path for plain real tensors. Return whether it filled them."""
    first, is_new = tensors[0], name == "randn"
    dtype, index, is_dense = first.dtype, first.get_device(), checks.is_dense
    if dtype.is_complex or not _is_native(first):
        return False
    for tensor in tensors:
        if type(tensor) not in PLAIN or tensor.dtype is not dtype:
            return False
        if not (tensor.is_cpu or tensor.is_cuda):
            return False
        if not (tensor.is_contiguous() if is_new else is_dense(tensor, index)):
            return False
    make, adds = OPERATIONS[name]
    parameters = (first, *given) if adds else given
    return quick.fill_tensors(_backend(index), take, cursor, make, parameters, tensors, (), is_new)


def _key_cursor(tensors: Sequence[Any], key: Key) -> KeyCursor:
    meshes = _shards.meshes(tensors)
    return KeyCursor(lambda: _shards.agreed(meshes, key()))


def has_dense_memory(tensor: Any) -> Any:
    """The only check needed for a tensor of a real dtype that PyTorch has passed to a kernel."""
    # Storage that has been freed is at address 0.
    return tensor.is_contiguous() and tensor.data_ptr() > 8 * tensor.storage_offset()


def write(name: str, tensor: Any, index: int, given: Parameters, key: Key) -> bool:
    """Fill a tensor that is known to be dense, with minimal overhead, or return False."""
    backend, (make, adds), count = _backend(index), OPERATIONS[name], tensor.numel()
    writer = quick.real_writer(backend, make, tensor.dtype, given, adds)
    if not writer or not 0 < count <= writer.maximum:
        return False
    if (cuda_stream := backend.tensor_stream()) is False:
        return False
    writer.write(tensor.data_ptr(), (KeyState(key()), 0), count, cuda_stream, None)
    return True


def fill_by_key(name: str, tensors: Sequence[Any], given: Parameters, key: Key) -> None:
    """Fill tensors from the start of a key's stream. The key is consumed even if they are empty."""
    if len(tensors) == 1 and type(tensor := tensors[0]) in PLAIN and _is_native(tensor):
        index = tensor.get_device()
        if name == "randn":
            if tensor.is_contiguous() and write(name, tensor, index, given, key):
                return
        elif checks.is_dense(tensor, index) and write(name, tensor, index, given, key):
            checks.mark_written(tensor)
            return
    if len(tensors) > 1 and _fill_quickly(
        name, tensors, given, lambda _, __: (PcgState.unpack(key()), 0)
    ):
        return
    _fill_from(cursor := _key_cursor(tensors, key), OPERATIONS[name], tensors, given)
    cursor.start()


def fill_in_steps(tensor: Any, key: Key, *steps: Step) -> None:
    """Make successive draws into one tensor, from the stream of one key."""
    if len(steps) == 1 and all(isinstance(x, (int, float)) for x in steps[0][1]):
        fill_by_key(steps[0][0], (tensor,), steps[0][1], key)
        return
    cursor = _key_cursor([tensor], key)
    for name, given in steps:
        if not _fill_quickly(name, [tensor], given, cursor.take):
            _fill_from(cursor, OPERATIONS[name], [tensor], given)
    cursor.start()


def _key_of(generator: Any) -> Key:
    if not isinstance(generator, torch.Generator):
        raise TypeError(
            "generator must be a torch.Generator, a list of them, a gpugauss.Generator or a"
            f" BatchGenerator, not {generator!r}"
        )
    if not _keys.is_pytorchs(generator):
        raise TypeError(
            "generator is of a type defined by an extension, such as a cryptographic one, and"
            " our noise would not have its properties; use PyTorch's function"
        )
    return _keys.source(generator)


def check(
    name: str, tensors: Sequence[Any], given: Parameters, generator: "AnyGenerator | None"
) -> None:
    """Raise the error that `fill` would, and change nothing."""
    rows: tuple[int, ...] = ()
    if isinstance(generator, _OUR_GENERATORS):
        rows = generator._drawer.cursor.rows
    elif isinstance(generator, list | tuple):
        rows = RowsCursor([_key_of(each) for each in generator]).rows
    elif generator is not None:
        _key_of(generator)
    make, adds = OPERATIONS[name]
    for tensor in tensors:
        is_plain = not rows and type(tensor) in PLAIN and _is_native(tensor)
        if not (  # The fast path's checks take a fifth of the time.
            is_plain
            and checks.is_dense(tensor, index := tensor.get_device())
            and quick.real_writer(_backend(index), make, tensor.dtype, given, adds)
        ):
            _check(OPERATIONS[name], tensor, given, rows)


def _rewound(generator: Generator | BatchGenerator) -> Generator | BatchGenerator:
    """Return the generator to draw from. In a recomputation it may be a copy, as it was then."""
    cursor = generator._drawer.cursor
    if not cursor.capture_refusal:  # Its position is on the GPU, and reading it would wait.
        if _repeats.is_recomputing():
            raise RuntimeError(
                "a checkpoint cannot repeat the draws of a capturable generator, so the gradient"
                " would be wrong; draw the noise outside the checkpoint"
            )
        return generator
    position = cursor.tell()
    name = position.pcg.increment, cursor.rows
    earlier = _repeats.recall(name)
    if earlier and (earlier.pcg.state, earlier.spare) != (position.pcg.state, position.spare):
        generator, position = copy.copy(generator), earlier
        generator._drawer.cursor.seek(position)
    _repeats.remember(name, position)
    return generator


def fill_new(tensor: Any, generator: "AnyGenerator | None") -> None:
    """Fill a tensor that has just been made with standard normals."""
    if not (  # Python overhead dominates a small call, so the commonest case is inlined.
        generator is None
        and not dynamo.is_active()
        and type(tensor) is torch.Tensor
        and _keys.cuda_index(tensor) < 0
        and tensor.is_cpu
        and tensor.is_contiguous()
        and write("randn", tensor, -1, (), _keys.from_cpu)
    ):
        fill("randn", (tensor,), (), generator)


def fill(
    name: str, tensors: Sequence[Any], given: Parameters, generator: "AnyGenerator | None"
) -> None:
    if dynamo.is_active():
        dynamo.outside(fill, name, tensors, given, generator)
        return
    if generator is None:
        index = _keys.cuda_index(tensors[0]) if tensors else -1
        key = _keys.from_cpu if index < 0 else _keys.source(None, index)
        fill_by_key(name, tensors, given, key)
        return
    checks.refuse_tracing()
    if isinstance(generator, _OUR_GENERATORS):
        generator = _rewound(generator) if _repeats.is_watched() else generator
        backend, cursor = generator._drawer.backend, generator._drawer.cursor
        is_quick = type(cursor) is Cursor and tensors
        if not (is_quick and _fill_quickly(name, tensors, given, cursor.take, cursor)):
            own = None if cursor.capture_refusal else backend
            _fill_from(cursor, OPERATIONS[name], tensors, given, own)
    elif isinstance(generator, (list, tuple)):
        rows = RowsCursor([_key_of(each) for each in generator])
        _fill_from(rows, OPERATIONS[name], tensors, given)
        rows.start()
    else:
        fill_by_key(name, tensors, given, _key_of(generator))
