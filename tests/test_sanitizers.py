"""The kernels under the address and undefined-behaviour sanitizers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.standin.compiler import COMPILER

ROOT = Path(__file__).parents[1]
OVERRUN = """
from tests.standin import cupy
kernel = cupy.RawKernel('extern "C" __global__ void k(float* x) { x[threadIdx.x] = 0; }', "k")
x = cupy.empty(4, "float32")
kernel((1,), (5,), (x,))
x.get()
"""


def sanitized(*arguments):
    runtime = subprocess.check_output([COMPILER, "-print-file-name=libasan.so"], text=True).strip()
    environment = os.environ | {
        "GPUGAUSS_SANITIZE": "1",
        "LD_PRELOAD": runtime,
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_an_overrun_is_noticed():
    assert "heap-buffer-overflow" in sanitized("-c", OVERRUN).stderr


@pytest.mark.parametrize(
    ("module", "selection"),
    [
        ("stream", "known or (launch_shape and 3) or (cuts and 5001 and muller) or advance"),
        ("out", "(alignment and 5003) or (any_strides and float32) or every_cell"),
        ("parameters", "broadcast and float32 and not 900"),
        ("lazy", "width and 1531 or far_end and not clt"),
        ("batch", "call_after_call and muller"),
        ("multivariate", "definition and float32 and not 130"),
        ("truncated", "every_regime"),
        ("in_kernel", "replays"),
    ],
)
def test_kernels(module, selection):
    options = ["-q", "-s", "-p", "no:cacheprovider", "-k", f"standin and ({selection})"]
    result = sanitized("-m", "pytest", f"tests/test_{module}.py", *options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
