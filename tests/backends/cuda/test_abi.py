"""A kernel's struct cannot differ from its description, nor can the fields that Python packs."""

import numpy as np
import pytest

from bench.nvrtc import compile_for
from gpugauss._backends.cuda import abi, variants
from gpugauss._backends.cuda.variants import Layout
from gpugauss._check import device
from gpugauss._distributions import normal

STRIDED = Layout(axes=2, parameters=(None, (np.dtype("float32"), 1)))
FILL = variants.fill_kernel(normal.shifted("float32"), abi.slice_start(2), STRIDED)[0]
MOVE = variants.single_thread_kernel(abi.ADVANCE)
REDUCE = device.kernel_source(np.dtype("float32"))


@pytest.mark.parametrize(
    ("text", "old", "new", "complaint"),
    [
        (FILL, "u64 runs, segments", "u64 segments, runs", "Plan::runs is not as described"),
        (FILL, "u64 length;", "i64 length;", "Plan::length is not as described"),
        (FILL, "u64 extent, step;", "u64 step, extent;", "Axis::step is not as described"),
        (FILL, "U128 sum[1024], power[1024]", "U128 power[1024], sum[1024]", "JumpDigit::sum"),
        (FILL, "  T value;\n", "  T value, hidden_in_the_padding;\n", "binding"),
        (MOVE, "u32 kind, words, odd;", "u32 kind, words, odd, hidden_in_the_padding;", "binding"),
        (
            MOVE,
            "u32 spare_kind, spare_words",
            "u32 spare_words, spare_kind",
            "Position::spare_kind",
        ),
        (REDUCE, "const Element *earlier, *later", "const Element *later, *earlier", "::earlier"),
    ],
    ids=lambda value: value[:24] if len(value) < 100 else "kernel",
)
def test_a_struct_that_has_drifted_does_not_compile(text, old, new, complaint):
    assert old in text
    with pytest.raises(AssertionError, match=complaint):
        compile_for(90, text.replace(old, new))


def test_packing_goes_by_name():
    packed = abi.HOST_START.pack(pcg=b"a" * 32, first=5)
    assert abi.HOST_START.unpack(packed) == {"pcg": b"a" * 32, "first": 5}
    for wrong in {"step": 1, "extent": 2}, {"extent": 1}, {"extent": 1, "step": 2, "other": 3}:
        with pytest.raises(TypeError, match="has the fields"):
            abi.AXIS.pack(**wrong)
