"""Distributions of sums: the Irwin-Hall CDF, and p-values for sums of independent terms.

Fourth powers have such long tails that a normal approximation to their sum gives many times too
many false positives, even with 10^4 terms. So the distribution of a short sum is computed by
convolution, and a long sum uses the gamma distribution with the same first three moments.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e, polynomial
from scipy import fft, interpolate, special, stats

from gpugauss._util.dtypes import HostArray

MAX_CONVOLVED = 1 << 15
_POINTS = 1 << 16
_NEGLIGIBLE = 1e-15  # a probability at the level of the FFT's rounding noise


class Term(NamedTuple):
    """A discrete distribution."""

    values: HostArray
    shares: HostArray

    @property
    def mean(self) -> float:
        return float((self.values * self.shares).sum())

    def central_moment(self, order: int) -> float:
        return float((math.prod([self.values - self.mean] * order) * self.shares).sum())

    def times_another(self) -> "Term":
        """Return the distribution of the product of two independent terms, on a coarser grid."""
        starts = np.arange(0, self.values.size, 128)
        shares = np.add.reduceat(self.shares, starts)
        values = np.add.reduceat(self.values * self.shares, starts)[shares > 0] / shares[shares > 0]
        shares = shares[shares > 0]
        # Merging values loses a little variance, so restore it.
        ratio = self.central_moment(2) / Term(values, shares).central_moment(2)
        values = self.mean + (values - self.mean) * math.sqrt(ratio)
        return Term(np.outer(values, values).ravel(), np.outer(shares, shares).ravel())


def _convolved_tails(term: Term, count: int, excess: float) -> tuple[float, float]:
    possible = term.shares > _NEGLIGIBLE
    values, shares = term.values[possible] - term.mean, term.shares[possible]
    reach = 10 * math.sqrt(count * term.central_moment(2)) + abs(values).max()
    step = 2 * reach / _POINTS
    # Splitting each share between the two nearest points keeps the mean.
    points, nearness = np.divmod(values / step, 1)
    points = points.astype(np.intp)
    single = np.bincount(points % _POINTS, shares * (1 - nearness), _POINTS)
    single += np.bincount((points + 1) % _POINTS, shares * nearness, _POINTS)
    total = fft.fftshift(fft.irfft(fft.rfft(single) ** count)).clip(0)
    places = np.arange(_POINTS) - _POINTS // 2 - excess / step
    return float(total[places <= 1].sum()), float(total[places >= -1].sum())


def two_sided(lower: float, upper: float) -> float:
    return min(1.0, 2 * min(float(lower), float(upper)))


def p_value(term: Term, count: int, total: float) -> float:
    """Return the two-sided p-value of `total` as a sum of `count` terms."""
    excess = total - count * term.mean
    if count <= MAX_CONVOLVED:
        return two_sided(*_convolved_tails(term, count, excess))
    variance = term.central_moment(2)
    skew = term.central_moment(3) / variance**1.5 / math.sqrt(count)
    score = excess / math.sqrt(count * variance)
    # SciPy's upper tail is 1 - cdf for a negative skew, so take both as lower tails.
    return two_sided(stats.pearson3.cdf(score, skew), stats.pearson3.cdf(-score, -skew))


MAX_EXACT_TERMS = 64  # The exact form costs O(terms^2) per point.
_ORDERS = 10  # powers of 1 / terms in the expansion; above 64 terms, the error is below 1e-15


def _exact(z: HostArray, terms: int) -> HostArray:
    # The density is a cardinal B-spline. This is how scipy.stats.irwinhall works, point by point.
    spline = interpolate.BSpline.basis_element(np.arange(terms + 1.0)).antiderivative()
    lower: HostArray = spline(np.maximum(terms / 2 + z * math.sqrt(terms / 12), 0))
    return lower


def _edgeworth(z: HostArray, terms: int) -> HostArray:
    # The expansion is exp(sum of k_r D^r / r!) applied to the normal CDF, for the cumulants k_r.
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


def irwin_hall(z: HostArray, terms: int | None) -> HostArray:
    """Return the CDF of a standardised sum of `terms` uniforms, or the normal CDF for None."""
    if terms is None:
        normal: HostArray = special.ndtr(z)
        return normal
    lower = (_exact if terms <= MAX_EXACT_TERMS else _edgeworth)(-np.minimum(abs(z), 40), terms)
    return np.where(z > 0, 1 - lower, lower)


def gap_to_normal(terms: int) -> tuple[float, float]:
    """Compare a sum of `terms` uniforms with the normal distribution.

    Return the Kolmogorov distance, and the ratio of their probabilities beyond 4 sigma.
    """
    z = np.linspace(-4, 0, 4001)
    ours, normal = irwin_hall(z, terms), irwin_hall(z, None)
    return float(abs(ours - normal).max()), float(ours[0] / normal[0])
