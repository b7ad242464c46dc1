"""Compiling CUDA text with the C++ compiler, behind the shim."""

import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".standin_cache"
COMPILER = os.environ.get("CXX", "g++")
SANITIZE = bool(os.environ.get("GPUGAUSS_SANITIZE"))

FLAGS = [
    *["-std=c++20", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-ffp-contract=off"],
    *["-Wall", "-Werror", "-Wno-unknown-pragmas", "-Wno-maybe-uninitialized", "-Wno-unused"],
    *(["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if SANITIZE else []),
]


class Request(ctypes.Structure):
    _fields_ = (
        ("arguments", ctypes.POINTER(ctypes.c_char_p)),
        ("sizes", ctypes.POINTER(ctypes.c_uint)),
        *((name, ctypes.c_uint) for name in ("count", "blocks", "threads", "first_block")),
    )


class CompileError(Exception):
    pass


def _build(source, *libraries):
    headers = [path.read_text() for path in sorted(HERE.glob("*.h"))]
    key = hashlib.sha256(repr((source, headers, FLAGS, COMPILER, libraries)).encode()).hexdigest()
    library = CACHE / f"{key[:24]}.so"
    if not library.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            built = Path(folder) / library.name
            command = [
                COMPILER,
                *FLAGS,
                f"-I{HERE}",
                "-xc++",
                "-",
                "-xnone",
                *libraries,
                "-o",
                built,
            ]
            # The compiler itself must not run under a preloaded sanitizer.
            environment = os.environ | {"LD_PRELOAD": ""}
            result = subprocess.run(
                command, input=source, text=True, capture_output=True, env=environment
            )
            if result.returncode:
                raise CompileError(result.stderr)
            built.replace(library)
    return str(library)


@functools.cache
def load(source, name):
    """Return run(arguments, blocks, threads, first_block), where each argument is bytes."""
    scheduler = _build((HERE / "scheduler.cpp").read_text())
    entry = f'extern "C" const char* run(const Request* r) {{ return launch({name}, *r); }}'
    # Inside the namespace, the shim's functions hide the compiler's built-in ones.
    text = f'#include "shim.h"\nnamespace standin {{\n{source}\n{entry}\n}}\n'
    function = ctypes.CDLL(_build(text, scheduler)).run
    function.restype = ctypes.c_char_p

    def run(arguments, blocks, threads, first_block):
        count = len(arguments)
        pointers = (ctypes.c_char_p * count)(*arguments)
        sizes = (ctypes.c_uint * count)(*map(len, arguments))
        request = Request(pointers, sizes, count, blocks, threads, first_block)
        if failure := function(ctypes.byref(request)):
            raise RuntimeError(f"kernel {name}: {failure.decode()}")

    return run
