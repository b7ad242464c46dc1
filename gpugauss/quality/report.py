"""The outcome of a check."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

FALSE_ALARM_RATE = 1e-3
# Up to 17 tests can give a false positive. Dividing by 20 allows for their approximate p-values.
THRESHOLD = FALSE_ALARM_RATE / 20


@dataclass(frozen=True)
class Result:
    """The result of one statistical test in a `Report`.

    Attributes
    ----------
    name : str
        The name of the test.
    observed : float
        The statistic or count that was measured.
    expected : float
        Its typical value for correct samples. If `is_limit` is true, only values above this one
        count against the samples.
    p_value : float or None
        The test's p-value, or None for a test that only compares `observed` with a limit.
    is_limit : bool
        Whether the test is one-sided, so that only too large a value fails.

    Examples
    --------
    >>> gpugauss.check([0.3, -1.2, np.nan])["non-finite"]
    Result(name='non-finite', observed=1, expected=0, p_value=None, is_limit=True)
    """

    name: str
    observed: float
    expected: float
    p_value: float | None = None
    is_limit: bool = False

    @property
    def passed(self) -> bool:
        """Whether the samples passed this test.

        They pass if the p-value is at least 5e-5. If there is no p-value, they pass if `observed`
        is at most `expected`.

        Examples
        --------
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
    """The results of `check`.

    A report prints as a table, and `bool(report)` says whether it passed. `report[name]` is the
    `Result` of one test, and iterating over a report gives all of them.

    Attributes
    ----------
    samples : int
        The number of samples that were tested.
    law : str
        The distribution that they were tested against.
    rounding : str
        The rounding that the tests allowed for, which is usually the name of the dtype.
    results : tuple of Result
        The result of each test.
    notes : tuple of str
        Remarks that help to interpret the results.

    Examples
    --------
    >>> report = gpugauss.check(gpugauss.default_rng(1).lazy_normal(size=10**6))
    >>> report.passed, report.samples, report.rounding
    (True, 1000000, 'float64')
    >>> past = report["past 4 sigma"]
    >>> past.observed, round(past.expected, 1)
    (79, 63.3)
    """

    samples: int
    law: str
    rounding: str
    results: tuple[Result, ...]
    notes: tuple[str, ...] = ()

    @property
    def failures(self) -> list[str]:
        """The names of the tests that failed, as a list.

        Examples
        --------
        >>> gpugauss.check([0.3, -1.2, np.nan]).failures
        ['non-finite']
        """
        return [result.name for result in self.results if not result.passed]

    @property
    def passed(self) -> bool:
        """Whether the samples passed every test. The false-positive rate is at most 0.001.

        Examples
        --------
        >>> gpugauss.check(np.linspace(-1, 1, 1000)).passed
        False
        """
        return not self.failures

    def to_dict(self) -> dict[str, Any]:
        """Return the report as a dict that can be saved as JSON.

        Returns
        -------
        report : dict
            It has the keys "passed", "samples", "law", "rounding", "notes", "threshold" (the
            smallest p-value that passes) and "tests" (a list with a dict for each `Result`).

        Examples
        --------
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
