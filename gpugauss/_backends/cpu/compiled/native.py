"""Loading machine code, from the disk cache if it has been compiled before.

Importing Numba takes ten times as long as loading its output with llvmlite alone. So the modules
that describe compiled functions are imported only when the cache lacks one.
"""

import contextlib
import ctypes
import functools
import hashlib
import importlib
import importlib.util
import os
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpugauss._util import forks

FROM_C, FROM_PYTHON = "gpugauss_from_c", "gpugauss_from_python"  # the symbols of an object file
PYTHON_FUNCTIONS = (  # the C API functions that FROM_PYTHON calls
    "PyBuffer_Release",
    "PyErr_Occurred",
    "PyEval_RestoreThread",
    "PyEval_SaveThread",
    "PyLong_AsUnsignedLongLongMask",
    "PyLong_FromLong",
    "PyObject_GetBuffer",
    "PyErr_BadArgument",
)
LONG_TYPE = "gpugauss_long_type"
_METH_FASTCALL = 0x80
_SOURCE = f"{__package__}.source."
_PACKAGE = Path(__file__).parents[3]

# Compiled code holds constants from all over the package, so any change to it makes a new version.
_SOURCES = b"".join(map(Path.read_bytes, sorted(_PACKAGE.rglob("*.py"))))
VERSION = hashlib.sha256(_SOURCES).hexdigest()[:16]
del _SOURCES


class Function(NamedTuple):
    """A function of 64-bit integers and addresses, which returns nothing."""

    address: int  # for calls from compiled code
    # For calls from Python, which release the GIL. An address may be an integer, bytes, or a
    # contiguous array.
    call: Callable[..., object]


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def keep(*objects: object) -> None:
    """Never free what compiled code uses. XLA's threads may still run it while Python exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))


@functools.cache
def _llvm() -> Any:
    llvm = forks.imported("llvmlite.binding")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in PYTHON_FUNCTIONS:
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    llvm.add_symbol(LONG_TYPE, id(int))
    return llvm


def target_machine(processor: str = "", features: str = "") -> Any:
    target = _llvm().Target.from_triple(_llvm().get_process_triple())
    return target.create_target_machine(processor, features, 3, codemodel="jitdefault", jit=True)


@functools.cache
def _build_key() -> str:
    """Return a cache key for everything that affects whether Numba works and what it generates."""
    if not (numba := importlib.util.find_spec("numba")) or not numba.origin:
        raise ModuleNotFoundError("No module named 'numba'")
    installed = Path(numba.origin).stat().st_mtime_ns, _llvm().llvm_version_info, np.__version__
    processor = _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    return repr((VERSION, sys.version, installed, processor, settings))


@functools.cache
def converts_float16() -> bool:
    """Return whether the CPU has float16 conversion instructions.

    Without them, LLVM would call a library function that may be missing.
    """
    is_chosen = {"NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX"} & os.environ.keys()
    features = _llvm().get_host_cpu_features()
    return platform.machine() in ("aarch64", "arm64") or (features.get("f16c") and not is_chosen)


def _folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "gpugauss")
    yield Path(__file__).parent / "__pycache__"
    with contextlib.suppress(RuntimeError):  # There is no home folder.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpugauss")


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _read(name: str) -> bytes | None:
    """Return cached code if its checksum matches.

    Corrupt code could crash or give wrong numbers.
    """
    for folder in _folders():
        with contextlib.suppress(OSError):
            data = (folder / name).read_bytes()
            if data[:32] == _checksum(name, data[32:]):
                return data[32:]
    return None


def _write(name: str, code: bytes) -> None:
    """Write code to the cache.

    If processes write at once, a reader may see a wrong checksum, and then compiles the code
    itself.
    """
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(_checksum(name, code) + code)
            return


def _loaded(code: bytes) -> Function:
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    entry = engine.get_function_address(FROM_PYTHON)
    definition = _MethodDefinition(b"compiled", entry, _METH_FASTCALL, None)
    keep(engine, definition)
    builtin = _new_builtin(ctypes.addressof(definition), None, None)
    return Function(engine.get_function_address(FROM_C), builtin)


@functools.cache
def function(describer: str, *options: object) -> Function:
    """Load or compile the code that a function in source/ describes for the given options.

    `describer` names that function, as in "runs.fill", and it returns a `machine.Code`. Each option
    must have a `repr` that identifies it.
    """
    with forks.importing("llvmlite"):
        variant = hashlib.sha256(repr((_build_key(), options)).encode()).hexdigest()[:24]
        if not (code := _read(name := f"{describer}-{variant}.o")):
            with forks.importing("numba"):
                module, _, attribute = describer.partition(".")
                describe = getattr(importlib.import_module(_SOURCE + module), attribute)
                code, is_self_contained = describe(*options)
            if is_self_contained:
                _write(name, code)
        return _loaded(code)
