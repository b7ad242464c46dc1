"""Count the instructions in the fill kernels' loops, which needs no GPU: python -m bench.sass

It needs CuPy, and on the PATH the programs of nvidia-cuda-cuobjdump and nvidia-cuda-nvdisasm.
"""

import collections
import re
import subprocess
import tempfile

from bench import report
from bench.nvrtc import compile_for
from gpugauss._backends.cuda import motion, variants
from gpugauss._backends.cuda.abi import HOST_START, slice_start
from gpugauss._backends.cuda.gpu import COMPILE_OPTIONS
from gpugauss._backends.cuda.variants import ALIGNED, Layout
from gpugauss._distributions import normal
from gpugauss._util.dtypes import FLOAT32, FLOAT64

_NORMAL = normal.shifted("float32")
VARIANTS = {
    **{dtype: (normal.standard(dtype), Layout()) for dtype in ("float32", "float64", "bfloat16")},
    **{
        method: (normal.standard("float32", method, None), Layout())
        for method in ("inverse-cdf", "clt")
    },
    "loc and scale": (_NORMAL, Layout()),
    "noise in place": (_NORMAL, Layout(in_place=True)),
    "odd start": (normal.standard("float32"), Layout(may_shift=True)),
    "a scale for each row": (_NORMAL, Layout(axes=2, parameters=(None, (FLOAT32, 0)))),
    "a scale for each column": (_NORMAL, Layout(axes=2, parameters=(None, (FLOAT32, ALIGNED)))),
    "a scale for each column, columns no multiple of 4": (
        _NORMAL,
        Layout(axes=2, crossings=1, parameters=(None, (FLOAT32, 1))),
    ),
    "a scale for each row, columns no multiple of 4": (
        _NORMAL,
        Layout(axes=2, crossings=1, parameters=(None, (FLOAT32, 0))),
    ),
    "lazy block": (normal.standard("float32"), Layout()),
}


def instructions(source: str) -> list[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(compile_for(90, source, *COMPILE_OPTIONS).cubin)
        file.flush()
        listing = subprocess.check_output(["cuobjdump", "-sass", file.name], text=True)
    return re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?) *;", listing)


def _target(instruction: str) -> int | None:
    branch = re.search(r"\bBRA\b.*0x([0-9a-f]+)", instruction)
    return int(branch[1], 16) // 16 if branch else None


def _shortest_pass(code: list[str], start: int, end: int) -> list[str]:
    """Return the fewest instructions that go round a loop, which leaves out its rare branches."""
    paths, seen = collections.deque([[start]]), {start}
    while paths:
        path = paths.popleft()
        if (here := path[-1]) == end:
            return [code[place] for place in path]
        is_final = re.fullmatch(r"BRA 0x\w+|EXIT|RET.*", code[here])
        for place in {_target(code[here]), None if is_final else here + 1} - seen:
            if place is not None:
                seen.add(place)
                paths.append([*path, place])
    return []


def _loops(source: str) -> list[list[str]]:
    code = instructions(source)
    branches = [(_target(line), end) for end, line in enumerate(code)]
    return [_shortest_pass(code, start, end) for start, end in branches if start and start < end]


def _row(name: str, loop: list[str], samples: int) -> list[str]:
    plain, wide = len(loop) / samples, sum("IMAD.WIDE" in line for line in loop) / samples
    return [name, f"{plain:.1f}", f"{wide:.2f}", f"{plain + 3 * wide:.1f}"]


def main() -> None:
    """A wide multiply takes four issue slots, which predicts an H200's times to within 15%."""
    rows = []
    for name, (distribution, layout) in VARIANTS.items():
        origin = slice_start(1) if "lazy" in name else HOST_START
        passes = _loops(variants.fill_kernel(distribution, origin, layout)[0])
        vectors, _, loop = max((sum("STG.E.128" in line for line in p), len(p), p) for p in passes)
        rows.append(_row(name, loop, vectors * variants.vector_length(distribution)))
    for dtype in FLOAT32, FLOAT64:  # A round of its longest loop adds two terms to 16 bytes.
        loop = max(_loops(motion.kernel_source(dtype, 0)), key=len)
        rows.append(_row(f"Brownian motion, {dtype}", loop, 32 // dtype.itemsize))
    print(report.table(["Fill", "Instructions", "Wide multiplies", "Predicted cycles"], rows))


if __name__ == "__main__":
    main()
