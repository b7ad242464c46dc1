"""python -m bench.publish: write the docs' tables and chart from the files in bench/machines/."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench import report
from bench.results import Results, Row

ROOT = Path(__file__).parents[1]
MACHINES = ROOT / "bench" / "machines"
GPU, CPU = "h200", "epyc-zen3"  # the machines whose figures are the headlines
_FACTS = "Python", "NumPy", "driver", "CuPy", "NVRTC", "Numba", "MKL", "PyTorch", "JAX"


class Line(NamedTuple):
    label: str
    machine: str
    row: str  # a pattern for its name. If several match, the first counts.
    peers: tuple[str, ...]  # Of the peers whose names start with each, the fastest is shown.
    samples: int | None = None
    setting: str = ""  # what follows the machine's usual one


_ON_GPU = (
    Line("Normals", GPU, "float32", ("PyTorch", "cuRAND")),
    Line("Normals in float64", GPU, "float64", ("PyTorch", "cuRAND")),
    Line("Normals in bfloat16", GPU, "bfloat16", ("PyTorch",)),
    Line("Noise added in place", GPU, "noise in place", ("PyTorch",)),
    Line("Truncated to ±2σ", GPU, "truncated to ±2σ", ("PyTorch", "JAX")),
    Line("64 seeds at once", GPU, "64 seeds .*", ("PyTorch",)),
    Line("In your kernel, one at a time", GPU, "in a kernel, one at a time.*", ("fast-math",)),
    Line("In your kernel, four at once", GPU, "in a kernel, four at once.*", ("fast-math",)),
)
_ON_CPU = (
    Line("Normals, into `out`", CPU, "float32, into out", ("MKL", "NumPy")),
    Line("The same in float64", CPU, "float64, into out", ("MKL", "NumPy")),
    Line("`gpugauss.torch.randn`", CPU, "gt.randn", ("PyTorch",)),
    Line("`gpugauss.jax.normal`", CPU, "in JAX, .*", ("JAX",)),
    Line("Noise added in place", CPU, "noise in place", ("PyTorch",)),
    Line("Log-normals", CPU, "log-normal", ("PyTorch",)),
    Line("Sobol normals", CPU, "Sobol normals, 256 dimensions, float32", ("",)),
    Line("Brownian paths", CPU, "paths of 64 steps, float32", ("",)),
    Line("Multivariate in 16 dimensions", CPU, "multivariate, dimension 16", ("",)),
    Line("Steps of 1,000 Brownian motions", CPU, "1,000 steps .* float32, .*", ("Brownian",)),
)
TABLES = {
    "headlines": (
        Line("float32 on an NVIDIA H200", GPU, "float32", ("PyTorch", "cuRAND")),
        Line("float64 on an NVIDIA H200", GPU, "float64", ("PyTorch", "cuRAND")),
        Line("float32 on one core with AVX2", CPU, "float32, into out", ("MKL", "NumPy")),
        Line("float64 on one core with AVX2", CPU, "float64, into out", ("MKL", "NumPy")),
    ),
    "gpu": _ON_GPU,
    "cpu": _ON_CPU,
    "behind": (
        Line("On a GPU, 1,024 values", GPU, "float32", ("PyTorch",), 1024),
        Line("On a GPU, a million values", GPU, "float32", ("PyTorch",), 1 << 20),
        Line("In a kernel, on an H100", "h100", "in a kernel, four at once, 1024.*", ("",)),
        Line("On a GPU, multivariate in 100 dimensions", GPU, "multivariate, dimension 100", ("",)),
        Line("On the CPU, one value at a time", CPU, "one scalar, standard_normal", ("NumPy",)),
        Line("On the CPU, a tensor of 1,024 values", CPU, "gt.randn", ("PyTorch",), 1024),
        Line("On the CPU, steps of 16,384 motions", CPU, "200 steps .* float64, .*", ("Brownian",)),
        Line(
            "On the CPU, without Numba", CPU, "float32, into out", ("MKL",), None, " without Numba"
        ),
    ),
}


def _against(row: Row, prefix: str) -> str:
    peers = {name: rates for name, rates in row["peers"].items() if name.startswith(prefix)}
    name = max(peers, key=lambda name: peers[name]["burst"])
    ratios = {kind: row["ours"][kind] / rate for kind, rate in peers[name].items()}
    loaded = f" ({ratios['sustained']:.1f}× under sustained load)" if "sustained" in ratios else ""
    return f"{ratios['burst']:.1f}× {name}{loaded}"


def _cells(line: Line) -> list[str]:
    setting = "On one CPU core" if line.machine == CPU else "On the GPU"
    row = next(
        row
        for row in Results(MACHINES / f"{line.machine}.json").rows.values()
        if row["setting"] == setting + line.setting
        and re.fullmatch(line.row, row["name"])
        and line.samples in (None, row.get("samples"))
    )
    against = ", ".join(_against(row, prefix) for prefix in line.peers)
    return [line.label, report.rounded(row["ours"]["burst"] / 1e6), against]


def _with_tables(text: str) -> str:
    def table(found: re.Match[str]) -> str:
        body = report.table(["Job", "Million per second", "Against"], map(_cells, TABLES[found[2]]))
        return f"{found[1]}\n{body}\n{found[3]}"

    return re.sub(r"(<!-- bench.publish: (\w+) -->).*?(<!-- end -->)", table, text, flags=re.S)


def _machine_page(saved: Results) -> str:
    versions = [f"{name} {saved.machine[name]}" for name in _FACTS if name in saved.machine]
    parts = [
        f"# {saved.title}",
        "Written by `python -m bench.publish`. [The benchmarks](../README.md) explain the method.",
        f"{', '.join(versions)}. {saved.machine.get('note', '')}".strip(),
    ]
    for setting in dict.fromkeys(row["setting"] for row in saved.rows.values()):
        own = [row for row in saved.rows.values() if row["setting"] == setting]
        for commit in dict.fromkeys(row["commit"] for row in own):
            rows = [row for row in own if row["commit"] == commit]
            parts += [f"## {setting}, at commit {commit}", report.tables(rows)]
    return "\n\n".join(parts) + "\n"


def pages() -> Iterator[tuple[Path, str]]:
    """Yield each page that shows figures, with the text that it should have."""
    for path in sorted(MACHINES.glob("*.json")):
        yield path.with_suffix(".md"), _machine_page(Results(path))
    for path in ROOT / "README.md", ROOT / "docs" / "performance.md":
        yield path, _with_tables(path.read_text("utf-8"))


def main() -> None:
    for path, text in pages():
        path.write_text(text, "utf-8")
    card = Results(MACHINES / f"{GPU}.json")
    report.chart(list(card.rows.values()), card.title, ROOT / "docs" / "speed.png")


if __name__ == "__main__":
    main()
