"""The outcome of a check."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

FALSE_ALARM_RATE = 1e-3
# Seventeen tests can raise a false alarm. The rest of the budget covers their approximations.
THRESHOLD = FALSE_ALARM_RATE / 20


@dataclass(frozen=True)
class Result:
    """One row of a `Report`. A test with no p-value passes if `observed` is at most `expected`.

    >>> gpugauss.check([0.3, -1.2, np.nan])["non-finite"]
    Result(name='non-finite', observed=1, expected=0, p_value=None, is_limit=True)
    """

    name: str
    observed: float
    expected: float
    p_value: float | None = None
    is_limit: bool = False  # Only too large a value fails.

    @property
    def passed(self) -> bool:
        """Whether the samples passed this test.

        >>> gpugauss.check([0.3, -1.2, np.nan])["non-finite"].passed
        False
        """
        return self.observed <= self.expected if self.p_value is None else self.p_value >= THRESHOLD


def _number(value: float) -> str:
    if isinstance(value, int) or 1000 <= abs(value) < 2**63:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def _cells(result: Result) -> tuple[str, ...]:
    p_value = "" if result.p_value is None else f"{result.p_value:.2g}"
    if result.p_value is not None and result.p_value < 1e-10:
        p_value = "<1e-10"
    expected = "<= " * (result.is_limit and result.expected > 0) + _number(result.expected)
    verdict = "ok" if result.passed else "FAIL"
    return result.name, _number(result.observed), expected, p_value, verdict


@dataclass(frozen=True, repr=False)
class Report:
    """What `check` found. It prints as a table, and is true if it passed.

    It is indexed by the names of its tests, and iterates over their results.

    >>> report = gpugauss.check(gpugauss.default_rng(1).lazy_normal(size=10**6))
    >>> report.passed, report.samples, report["past 4 sigma"].p_value > 0.001
    (True, 1000000, True)
    """

    samples: int
    law: str
    rounding: str
    results: tuple[Result, ...]
    notes: tuple[str, ...] = ()

    @property
    def failures(self) -> list[str]:
        """The names of the tests that failed.

        >>> gpugauss.check([0.3, -1.2, np.nan]).failures
        ['non-finite']
        """
        return [result.name for result in self.results if not result.passed]

    @property
    def passed(self) -> bool:
        """The verdict. Right samples fail at most once in 1,000 checks.

        >>> gpugauss.check(np.linspace(-1, 1, 1000)).passed
        False
        """
        return not self.failures

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain values, ready for `json.dumps`.

        >>> gpugauss.check([0.3, -1.2, 0.8]).to_dict()["tests"][0]["name"]
        'Kolmogorov-Smirnov'
        """
        return {
            "passed": self.passed,
            "samples": self.samples,
            "law": self.law,
            "rounding": self.rounding,
            "threshold": THRESHOLD,
            "tests": [vars(result) | {"passed": result.passed} for result in self.results],
            "notes": list(self.notes),
        }

    def __bool__(self) -> bool:
        return self.passed

    def __getitem__(self, name: str) -> Result:
        return {result.name: result for result in self.results}[name]

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __contains__(self, item: object) -> bool:
        return any(item in (result, result.name) for result in self.results)

    def __repr__(self) -> str:
        rows = [("Test", "Observed", "Expected", "p-value", ""), *map(_cells, self.results)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        line = "{{:{}}}  {{:>{}}}  {{:>{}}}  {{:>{}}}  {{}}".format(*widths)
        verdict = f"FAIL: {', '.join(self.failures)}"
        if self.passed:
            verdict = f"PASS: no p-value is below {THRESHOLD:g}"
        if self.passed and not self.law.startswith("normal"):
            verdict += f" for {self.law}, which is not the normal law"
        return "\n".join(
            [
                f"{self.samples:,} samples against {self.law}, rounded to {self.rounding}",
                "",
                *(line.format(*row).rstrip() for row in rows),
                "",
                *(f"Note: {note}" for note in self.notes),
                verdict,
            ]
        )
