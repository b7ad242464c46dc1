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
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends.cpu.engine import CompilerError
from gpugauss._util import forks, sources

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
_SOURCE = f"{__package__}.source"
_TARGET_SETTINGS = {"NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX"}

# Compiled code holds constants from all over the package, so any change to it makes a new version.
VERSION = sources.digest("gpugauss") or os.urandom(8).hex()


class Target(NamedTuple):
    """The CPU that code is compiled for, in LLVM's words."""

    processor: str
    features: str

    def with_avx(self) -> "Target":
        """Numba turns AVX off by itself on a few old processors."""
        return self._replace(features=self.features.replace("-avx", "+avx"))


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


@contextlib.contextmanager
def _using_numba() -> Iterator[Any]:
    """Yield the module `machine`. ImportError means no Numba, and CompilerError a broken one."""
    with forks.importing("numba"):
        importlib.import_module(_SOURCE)
        try:
            yield importlib.import_module(f"{_SOURCE}.machine")
        except Exception as error:
            raise CompilerError(
                f"gpugauss cannot compile with this Numba ({type(error).__name__}: {error});"
                " upgrade gpugauss, or set GPUGAUSS_CPU=numpy"
            ) from error


def _config() -> bytes:
    """Return the settings that Numba would read from the working folder."""
    with contextlib.suppress(OSError):
        return Path(".numba_config.yaml").read_bytes()
    return b""


@functools.cache
def _target() -> Target:
    """Return what Numba compiles for. It is asked only if something may have changed that."""
    if "numba" in sys.modules or _TARGET_SETTINGS & os.environ.keys() or _config():
        with _using_numba() as machine:
            return Target(*machine.TARGET)
    return Target(_llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten())


@functools.cache
def _build_key() -> str:
    """Return a cache key for everything that affects whether Numba works and what it generates."""
    if not (numba := importlib.util.find_spec("numba")) or not numba.origin:
        raise ModuleNotFoundError("No module named 'numba'")
    installed = Path(numba.origin).stat().st_mtime_ns, _llvm().llvm_version_info, np.__version__
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    return repr((VERSION, sys.version, installed, _target(), settings, _config()))


@functools.cache
def converts_float16() -> bool:
    """Return whether the target has float16 conversion instructions.

    Without them, LLVM would call a library function that may be missing.
    """
    features = set(_target().features.split(","))
    return platform.machine() in ("aarch64", "arm64") or {"+avx", "+f16c"} <= features


def _folders() -> Iterator[Path]:
    if not sources.digest("gpugauss"):  # No key would identify the code.
        return
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "gpugauss")
    yield Path(__file__).parent / "__pycache__"
    with contextlib.suppress(RuntimeError):  # There is no home folder.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpugauss")


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _is_trusted(status: os.stat_result) -> bool:
    """Return whether only this user or root can have written a file."""
    if sys.platform == "win32":  # Its permissions are not in a file's mode.
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


def _read(name: str) -> bytes | None:
    """Return cached code if it is trusted and whole. Other code could do anything."""
    for folder in _folders():
        with contextlib.suppress(OSError), (folder / name).open("rb") as file:
            data = file.read() if _is_trusted(os.fstat(file.fileno())) else b""
            if data[:32] == _checksum(name, data[32:]):
                return data[32:]
    return None


def _write(name: str, code: bytes) -> None:
    """Put code in the cache as a new file, so that an old one's owner and mode do not last."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as private:
                (path := Path(private, name)).write_bytes(_checksum(name, code) + code)
                path.chmod(0o644)
                path.replace(folder / name)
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
            with _using_numba() as machine:
                if machine.TARGET.with_avx() != _target().with_avx():
                    raise ValueError("its target CPU was changed after the first draw")
                module, _, attribute = describer.partition(".")
                describe = getattr(importlib.import_module(f"{_SOURCE}.{module}"), attribute)
                code, is_self_contained = describe(*options)
            if is_self_contained:
                _write(name, code)
        return _loaded(code)
