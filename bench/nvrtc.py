"""Compiling for a real GPU without one, as CuPy would."""

import re
from typing import NamedTuple


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str
    log: str


def compile_for(arch: int, source: str, *options: str) -> Compiled:
    from cuda.pathfinder import find_nvidia_header_directory
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    cupys = ["--std=c++17", "-ftz=true", "--device-as-default-execution-space"]
    cupys.append(f"-I{find_nvidia_header_directory('cudart')}")
    try:
        nvrtc.compileProgram(program, [f"-arch=sm_{arch}", "--ptxas-options=-v", *cupys, *options])
        cubin = nvrtc.getCUBIN(program) + b"\0"  # CuPy takes the last byte for a terminator.
        ptx, log = nvrtc.getPTX(program).decode(), nvrtc.getProgramLog(program)
        return Compiled(cubin, ptx, log.strip("\0"))
    except nvrtc.NVRTCError as error:
        raise AssertionError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)


def local_bytes(log: str) -> int:
    """Return the bytes of stack frames and spills that ptxas reports."""
    counts = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)
    assert counts, log
    return sum(map(int, counts))
