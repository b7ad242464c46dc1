"""The file of one machine's figures. Each row is saved as soon as it has been measured."""

import contextlib
import importlib.metadata
import json
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

from gpugauss._cli.info import facts

Row = dict[str, Any]
_PEERS = {"torch": "PyTorch", "jax": "JAX", "mkl": "MKL", "numba-cuda": "numba-cuda"}


def current_commit() -> str:
    found = subprocess.run("git describe --always --dirty", shell=True, capture_output=True)
    return found.stdout.decode().strip() or "unknown"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    vectors = "AVX-512" if "avx512dq" in text else "AVX2" if "avx2" in text else platform.machine()
    return f"{name[1] if name else platform.processor()} with {vectors}"


def this_machine() -> dict[str, str]:
    found = {"processor": _processor(), **facts()}
    for package, name in _PEERS.items():
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(package)
    return found


def setting(machine: dict[str, str], device: str) -> str:
    """Return the heading under which a row stands. One machine may be timed in several ways."""
    if device == "cuda":
        return "On the GPU"
    threads = machine["CPU threads"]
    cores = "one CPU core" if threads == "1" else f"{threads} CPU cores"
    return f"On {cores}{' without Numba' * (machine['CPU path'] != 'numba')}"


def key(row: Row) -> tuple[object, ...]:
    return row["setting"], row["name"], row.get("samples")


class Results:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        saved = json.loads(path.read_bytes()) if path and path.exists() else {}
        self.machine: dict[str, str] = saved.get("machine", {})
        self.rows: dict[tuple[object, ...], Row] = {key(row): row for row in saved.get("rows", [])}

    @property
    def title(self) -> str:
        return self.machine.get("name") or self.machine["processor"]

    def add(self, row: Row) -> None:
        """Add a row, or replace its earlier measurement."""
        self.rows[key(row)] = row
        if self._path:
            rows = ",\n".join(json.dumps(row, ensure_ascii=False) for row in self.rows.values())
            text = f'{{"machine": {json.dumps(self.machine)},\n"rows": [\n{rows}\n]}}\n'
            draft = self._path.with_suffix(".part")  # The run may be killed at any moment.
            draft.write_text(text, "utf-8")
            draft.replace(self._path)
