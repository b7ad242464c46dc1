"""Fit the polynomials of the CUDA kernels and of the compiled CPU path, and write both files.

python scripts/fit_polynomials.py
"""

import functools
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp

ROOT = Path(__file__).parents[1]
CREDIT = "Made by scripts/fit_polynomials.py."

# depth = log2(q (1 - q)) is -2 at the median. Each piece maps its range of it onto about [-1, 1].
TAIL_DEPTH, LAST_DEPTH = -13, -112
CENTRE_SCALE, CENTRE_SHIFT = 0.1875, 1.40625
TAIL_SCALE, TAIL_SHIFT = 0.625, -3.28125
# The upper tail is fitted for all x >= 0, in t = (x - MILLS_POLE) / (x + MILLS_POLE).
MILLS_POLE = 4


def ratio(depth: Any) -> Any:
    """Return the normal quantile over 2u - 1."""
    signed_unit = mp.sqrt(1 - 4 * mp.power(2, depth))
    return mp.sqrt(2) * mp.erfinv(signed_unit) / signed_unit if signed_unit else mp.sqrt(mp.pi / 2)


def centre(x: Any) -> Any:
    return ratio((x - CENTRE_SHIFT) / CENTRE_SCALE)


def tail(x: Any) -> Any:
    height = mp.power(2, (x - TAIL_SHIFT) / TAIL_SCALE)
    return ratio(-height) / mp.sqrt(height)


def logarithm(x: Any) -> Any:
    """-2 ln(1 - x) / x"""
    return -2 * mp.log1p(-x) / x if x else mp.mpf(2)


def arctanh(x: Any) -> Any:
    """4 artanh(s) / s, of s^2"""
    return 4 * mp.atanh(mp.sqrt(x)) / mp.sqrt(x) if x else mp.mpf(4)


def sine(x: Any) -> Any:
    """sin(t pi / 2) / t, of t^2"""
    return mp.sinpi(mp.sqrt(x) / 2) / mp.sqrt(x) if x else mp.pi / 2


def mills(t: Any) -> Any:
    """(x + MILLS_POLE) exp(x^2 / 2) times the probability above x, of t"""
    if t == 1:
        return 1 / mp.sqrt(2 * mp.pi)
    x = MILLS_POLE * (1 + t) / (1 - t)
    return (x + MILLS_POLE) * mp.exp(x * x / 2) * mp.ncdf(-x)


def power_of_two(x: Any) -> Any:
    """2^x"""
    return mp.power(2, x)


class Fit(NamedTuple):
    literals: list[str]  # highest power first
    error: float


@functools.cache
def fit(function: Callable[[Any], Any], bits: int, terms: int) -> Fit:
    with mp.workdps(80):
        ends: dict[object, list[Any]] = {
            centre: [depth * CENTRE_SCALE + CENTRE_SHIFT for depth in (TAIL_DEPTH, -2)],
            tail: [mp.log(-d, 2) * TAIL_SCALE + TAIL_SHIFT for d in (TAIL_DEPTH, LAST_DEPTH)],
            logarithm: [0, 0.5],
            arctanh: [0, mp.mpf(1) / 9],
            sine: [0, 1],
            mills: [-1, 1],
            power_of_two: [-0.5, 0.5],
        }
        coefficients, error = mp.chebyfit(function, ends[function], terms, error=True)
    literal = "{:.9g}" if bits == 32 else "{!r}"
    return Fit([literal.format(float(value)) for value in coefficients], float(error))


Request = tuple[Callable[[Any], Any], int, int]  # the arguments of `fit`
QUANTILE: list[Request] = [(centre, 32, 11), (tail, 32, 10), (centre, 64, 26), (tail, 64, 32)]
CPU_ALONE: list[Request] = [(logarithm, 32, 8), (arctanh, 64, 11), (sine, 32, 5), (sine, 64, 9)]
CPU_ALONE += [(mills, 64, 25), (power_of_two, 64, 12)]


def _filled(literals: list[str], width: int, indent: int) -> str:
    margin = " " * indent
    return textwrap.fill(
        ", ".join(literals), width, initial_indent=margin, subsequent_indent=margin
    )


def header() -> str:
    constant = "[[maybe_unused]] constexpr double"
    text = f"""// {CREDIT}
#pragma once
#include "real.cuh"

namespace gpugauss {{

{constant} kTailDepth = {TAIL_DEPTH};
{constant} kCentreScale = {CENTRE_SCALE}, kCentreShift = {CENTRE_SHIFT};
{constant} kTailScale = {TAIL_SCALE}, kTailShift = {TAIL_SHIFT};
"""
    for function, bits, terms in QUANTILE:
        literals, error = fit(function, bits, terms)
        real, suffix = ("float", "f") if bits == 32 else ("double", "")
        text += f"""
// Within {error:.0e} before rounding.
GPUGAUSS_INLINE {real} quantile_{function.__name__}({real} x) {{
  const {real} coefficients[] = {{
{_filled([literal + suffix for literal in literals], 98, 6)}}};
  return polynomial(coefficients, x);
}}
"""
    return text + "\n}  // namespace gpugauss\n"


def module() -> str:
    text = f'''"""{CREDIT} The highest power comes first."""

TAIL_DEPTH = {TAIL_DEPTH}
CENTRE_SCALE, CENTRE_SHIFT = {CENTRE_SCALE}, {CENTRE_SHIFT}
TAIL_SCALE, TAIL_SHIFT = {TAIL_SCALE}, {TAIL_SHIFT}
MILLS_POLE = {MILLS_POLE}

# fmt: off
'''
    for function, bits, terms in QUANTILE + CPU_ALONE:
        literals, error = fit(function, bits, terms)
        text += f"""# {function.__doc__ or "The quantile"}: within {error:.0e} before rounding.
{function.__name__.upper()}_{bits} = (
{_filled(literals, 99, 4)},
)
"""
    return text + "# fmt: on\n"


FILES = {
    ROOT / "kernels/inverse_cdf_polynomials.cuh": header,
    ROOT / "gpugauss/_backends/cpu/compiled/source/coefficients.py": module,
}

if __name__ == "__main__":
    for path, write in FILES.items():
        path.write_text(write())
