"""A pytest plugin for `bench.card`: it records each test's outcome, and skips recorded tests."""

from pathlib import Path
from typing import Any


def outcomes(record: Path) -> dict[str, str]:
    """Return the outcome of each test by its id."""
    lines = record.read_text("utf-8").splitlines() if record.exists() else []
    return {test: outcome for outcome, _, test in (line.partition(" ") for line in lines)}


class _Recorder:
    def __init__(self, record: Path, is_worker: bool) -> None:
        self._record, self._is_worker = record, is_worker
        self._known = outcomes(record)
        self._running: dict[str, str] = {}

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if item.nodeid not in self._known]

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self._is_worker:  # xdist's controller gets the same report.
            return
        if not report.passed:
            self._running[report.nodeid] = report.outcome
        if report.failed:  # The run may be stopped before pytest's own summary.
            print(f"\n{report.nodeid}\n{report.longreprtext}", flush=True)
        if report.when not in ("setup", "call"):  # Its teardown has ended, or its worker crashed.
            with self._record.open("a", encoding="utf-8") as file:
                print(self._running.pop(report.nodeid, "passed"), report.nodeid, file=file)


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--record", type=Path, required=True, help="the file of outcomes so far")


def pytest_configure(config: Any) -> None:
    is_worker = hasattr(config, "workerinput")
    config.pluginmanager.register(_Recorder(config.getoption("record"), is_worker))
