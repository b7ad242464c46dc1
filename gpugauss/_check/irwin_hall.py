"""The law of a sum of uniforms, scaled to mean 0 and variance 1."""

import math

import numpy as np
from numpy.polynomial import hermite_e, polynomial
from scipy import interpolate, special

from gpugauss._util.dtypes import HostArray

MOST_EXACT_TERMS = 64  # The exact form costs terms^2 a point.
_ORDERS = 10  # of 1 / terms in the expansion; past 64 terms the rest is below 1e-15


def _exact(z: HostArray, terms: int) -> HostArray:
    # The density is a cardinal B-spline. This is how scipy.stats.irwinhall works, point by point.
    spline = interpolate.BSpline.basis_element(np.arange(terms + 1.0)).antiderivative()
    lower: HostArray = spline(np.maximum(terms / 2 + z * math.sqrt(terms / 12), 0))
    return lower


def _edgeworth(z: HostArray, terms: int) -> HostArray:
    # The expansion is exp(sum of k_r D^r / r!) applied to the normal law, for the cumulants k_r.
    # Those of a uniform are B_r / r, and only the even ones count.
    bernoulli = special.bernoulli(2 * _ORDERS + 2)
    exponents = [np.zeros(1)]
    for order in range(1, _ORDERS + 1):
        r = 2 * order + 2
        cumulant = bernoulli[r] / r * 12 ** (r / 2) / terms**order
        exponents.append(np.append(np.zeros(r), cumulant / math.factorial(r)))
    orders: list[HostArray] = [np.ones(1)]
    total: HostArray = np.zeros(1)
    for order in range(1, _ORDERS + 1):
        part: HostArray = np.zeros(1)
        for k in range(1, order + 1):
            part = polynomial.polyadd(part, np.convolve(exponents[k], orders[-k]) * k / order)
        orders.append(part)
        total = polynomial.polyadd(total, part)
    density = np.exp(-z * z / 2) / math.sqrt(math.tau)
    lower: HostArray = special.ndtr(z) - density * hermite_e.hermeval(z, total[1:])
    return lower.clip(0)


def cdf(z: HostArray, terms: int | None) -> HostArray:
    """Return the distribution function for `terms` uniforms. None gives the normal one."""
    if terms is None:
        normal: HostArray = special.ndtr(z)
        return normal
    lower = (_exact if terms <= MOST_EXACT_TERMS else _edgeworth)(-np.minimum(abs(z), 40), terms)
    return np.where(z > 0, 1 - lower, lower)


def gap_to_normal(terms: int) -> tuple[float, float]:
    """Return the Kolmogorov distance to the normal law, and the share kept of its mass past 4."""
    z = np.linspace(-4, 0, 4001)
    ours, normal = cdf(z, terms), cdf(z, None)
    return float(abs(ours - normal).max()), float(ours[0] / normal[0])
