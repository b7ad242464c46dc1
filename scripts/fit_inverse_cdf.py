"""Fit the polynomials of kernels/inverse_cdf.cuh, and print them as a header.

python scripts/fit_inverse_cdf.py > kernels/inverse_cdf_polynomials.cuh
"""

import textwrap
from collections.abc import Callable
from typing import Any

import mpmath as mp

# depth = log2(q (1 - q)) is -2 at the median. Each piece maps its range of it onto about [-1, 1].
TAIL_DEPTH, LAST_DEPTH = -13, -112
CENTRE_SCALE, CENTRE_SHIFT = 0.1875, 1.40625
TAIL_SCALE, TAIL_SHIFT = 0.625, -3.28125
TERMS = {"float": (11, 10), "double": (26, 32)}


def ratio(depth: Any) -> Any:
    """Return the normal quantile over 2u - 1."""
    signed_unit = mp.sqrt(1 - 4 * mp.power(2, depth))
    return mp.sqrt(2) * mp.erfinv(signed_unit) / signed_unit if signed_unit else mp.sqrt(mp.pi / 2)


def centre(x: Any) -> Any:
    return ratio((x - CENTRE_SHIFT) / CENTRE_SCALE)


def tail(x: Any) -> Any:
    height = mp.power(2, (x - TAIL_SHIFT) / TAIL_SCALE)
    return ratio(-height) / mp.sqrt(height)


def device_function(function: Callable[[Any], Any], ends: list[Any], real: str, terms: int) -> str:
    coefficients, error = mp.chebyfit(function, ends, terms, error=True)
    literal = "{:.9g}f" if real == "float" else "{!r}"
    listed = ", ".join(literal.format(float(value)) for value in coefficients)
    return (
        f"// Within {float(error):.0e} before rounding.\n"
        f"GPUGAUSS_INLINE {real} quantile_{function.__name__}({real} x) {{\n"
        f"  const {real} coefficients[] = {{\n"
        f"{textwrap.fill(listed, 98, initial_indent=' ' * 6, subsequent_indent=' ' * 6)}}};\n"
        "  return polynomial(coefficients, x);\n}\n"
    )


def main() -> None:
    mp.mp.dps = 80
    centre_ends = [depth * CENTRE_SCALE + CENTRE_SHIFT for depth in (TAIL_DEPTH, -2)]
    tail_ends = [mp.log(-depth, 2) * TAIL_SCALE + TAIL_SHIFT for depth in (TAIL_DEPTH, LAST_DEPTH)]
    print('// Made by scripts/fit_inverse_cdf.py.\n#pragma once\n#include "real.cuh"\n')
    print("namespace gpugauss {\n")
    constant = "[[maybe_unused]] constexpr double"
    print(f"{constant} kTailDepth = {TAIL_DEPTH};")
    print(f"{constant} kCentreScale = {CENTRE_SCALE}, kCentreShift = {CENTRE_SHIFT};")
    print(f"{constant} kTailScale = {TAIL_SCALE}, kTailShift = {TAIL_SHIFT};\n")
    for real, (centre_terms, tail_terms) in TERMS.items():
        print(device_function(centre, centre_ends, real, centre_terms))
        print(device_function(tail, tail_ends, real, tail_terms))
    print("}  // namespace gpugauss")


if __name__ == "__main__":
    main()
