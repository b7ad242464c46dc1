"""The seam with Numba: what the processor has, raw memory, and compiling through the disk cache."""

import hashlib
import inspect
import platform
import sys
import types as python_types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from gpugauss._backends.cpu.compiled.lanes import I32, I64
from gpugauss._util import forks

_PROCESSOR = cpu_target.target_context.codegen().magic_tuple()
FEATURES = frozenset(name[1:] for name in _PROCESSOR[2].split(",") if name.startswith("+"))
CONVERTS_FLOAT16 = "f16c" in FEATURES or platform.machine() in ("aarch64", "arm64")


def _digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(paths)))).hexdigest()[:16]


# Compiled code holds constants from all over the package, so any change to it makes a new version.
VERSION = _digest(Path(__file__).parents[3].rglob("*.py"))

# Numba's cache notices a change only in a function's own file, and processes that write different
# entries of one function at once can swap them. So each variant, for each version and each
# processor, is a function with a name of its own.
_BUILD = VERSION, _PROCESSOR, numba.__version__, sys.version
_STAMP = hashlib.sha256(repr(_BUILD).encode()).hexdigest()[:12]


def _through_cache(decorator: Callable[..., Any], function: Any) -> Any:
    """Compile a function, or load it from cache files that match the checksum beside them.

    Numba runs whatever its files hold, so a damaged one could crash or give other numbers.
    """
    folder, name = Path(numba.njit(cache=True)(function).stats.cache_path), function.__qualname__
    pattern, checksum = f"*.{name}-*.nb[ic]", folder / f"{name}.checksum"
    expected = checksum.read_text("latin-1") if checksum.exists() else None
    if _digest(folder.glob(pattern)) != expected:
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)
    result = decorator(cache=True)(function)
    if (found := _digest(folder.glob(pattern))) != expected:
        checksum.write_text(found)
    return result


def compiled(
    decorator: Callable[..., Any], template: Any, variant: str = "", **names: object
) -> Any:
    """Compile a copy of a function that sees these further global names, by a Numba decorator."""
    function = python_types.FunctionType(template.__code__, template.__globals__ | names)
    function.__qualname__ = f"{template.__name__}_{variant}_{_STAMP}"
    with forks.importing("numba"):
        try:
            return _through_cache(decorator, function)
        except Exception:  # The cache is read-only or full. Any other error comes again.
            return decorator(cache=False)(function)


def inline(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn emit(builder, *values) into a function of these types, for compiled code to call."""

    def wrap(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: object, values: Any) -> Any:
            return emit(builder, *values) or context.get_dummy_value()

        def typed(*_: object) -> tuple[Any, Any]:
            return result(*arguments), generate

        typed.__name__ = emit.__name__
        typed.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        return intrinsic(typed)

    return wrap


class _Address(types.CPointer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(types.int64)
        self.name = "gpugauss.Address"


register_model(_Address)(models.PointerModel)
ADDRESS = _Address()  # From Python: an integer, bytes, or a contiguous array that the caller holds.


@unbox(_Address)
def _unbox_address(_: object, given: Any, c: Any) -> Any:
    builder, api = c.builder, c.pyapi
    address = cgutils.alloca_once_value(builder, I64(0))
    is_integer = builder.icmp_unsigned("==", api.get_type(given), api.get_c_object("PyLong_Type"))
    with builder.if_else(is_integer) as (integer, buffer):
        with integer:
            builder.store(api.long_as_ulonglong(given), address)
        with buffer:
            # Numba's own call also asks for the format, which bfloat16 does not have.
            view = api.alloca_buffer()
            signature = ir.FunctionType(I32, [given.type, view.type, I32])
            get = cgutils.get_or_insert_function(builder.module, signature, "PyObject_GetBuffer")
            status = builder.call(get, [given, view, I32(0)])
            with builder.if_then(builder.icmp_signed("==", status, I32(0))):
                builder.store(builder.load(builder.bitcast(view, I64.as_pointer())), address)
                api.release_buffer(view)
    return NativeValue(builder.inttoptr(builder.load(address), I64.as_pointer()), api.c_api_error())


def stack(count: int) -> Any:
    """Return the function that gives room for so many integers, until its caller returns."""
    return inline(ADDRESS)(lambda builder: cgutils.alloca_once(builder, I64, size=count))


@inline(ADDRESS, ADDRESS, types.int64)
def moved(builder: Any, address: Any, distance: Any) -> Any:
    """Return the address so many bytes further on."""
    place = builder.gep(builder.bitcast(address, cgutils.voidptr_t), [distance])
    return builder.bitcast(place, address.type)


@inline(types.none, ADDRESS, ADDRESS, types.int64)
def copy(builder: Any, to: Any, start: Any, size: Any) -> None:
    with builder.if_else(builder.icmp_unsigned("==", size, I64(4))) as (single, other):
        with single:  # It needs no call.
            cgutils.raw_memcpy(builder, to, start, I64(4), 1)
        with other:
            cgutils.raw_memcpy(builder, to, start, size, 1)
