"""The results as Markdown."""

import importlib.metadata
import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

from engines import ENGINES

TITLES = {
    "run_ms": "Median time of one run, ms",
    "startup_ms": "Median time from file to first result, ms",
    "peak_mb": "Peak resident memory of the process, MB",
}


@dataclass
class Result:
    samples: dict[str, list[float]] = field(default_factory=dict)  # by the keys of TITLES
    error: float | None = None  # relative L2
    problem: str | None = None  # why the engine is left out


@dataclass
class Row:
    model: str
    batch: int
    threads: int
    results: dict[str, Result]
    precision: str = "f32"

    def medians(self, measure: str) -> dict[str, float]:
        return {
            engine: median(result.samples[measure])
            for engine, result in self.results.items()
            if result.problem is None
        }

    def ratio(self, measure: str) -> float | None:
        """The best peer's figure over Lamina's."""
        peers = self.medians(measure)
        ours = peers.pop("lamina", None)
        return min(peers.values()) / ours if ours and peers else None


def version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "(not installed by pip)"


def machine(engines: list[str]) -> dict[str, str]:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} available"
    return {"CPU": cpu} | {ENGINES[name].title: version(ENGINES[name].module) for name in engines}


def line(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def table(rows: list[Row], measure: str) -> list[str]:
    """For rows of one batch size and thread count."""
    first = rows[0]
    engines = list(first.results)
    lines = [
        f"{TITLES[measure]} ({first.precision}, batch {first.batch}, threads {first.threads})",
        "",
        line(["Model", *(ENGINES[name].title for name in engines), "Best peer / Lamina"]),
        line(["---"] + ["---:"] * (len(engines) + 1)),
    ]
    ratios = []
    for row in rows:
        medians = row.medians(measure)
        cells = [f"{medians[name]:.2f}" if name in medians else "left out" for name in engines]
        if ratio := row.ratio(measure):
            ratios.append(ratio)
        lines.append(line([row.model, *cells, f"{ratio:.2f}x" if ratio else "none"]))
    if ratios:
        part = f" ({len(ratios)} of {len(rows)})" if len(ratios) < len(rows) else ""
        mean = f"**{geometric_mean(ratios):.2f}x**"
        lines.append(line([f"Geometric mean{part}", *[""] * len(engines), mean]))
    return [*lines, ""]


def markdown(rows: list[Row], measures: list[str], facts: dict[str, str]) -> str:
    lines = []
    for setting in dict.fromkeys((row.batch, row.threads) for row in rows):
        group = [row for row in rows if (row.batch, row.threads) == setting]
        for measure in measures:
            lines += table(group, measure)
        problems = [
            f"- {ENGINES[name].title} on {row.model}: {result.problem}"
            for row in group
            for name, result in row.results.items()
            if result.problem
        ]
        lines += [*problems, ""] if problems else []
    return "\n".join([*lines, "; ".join(f"{name}: {fact}" for name, fact in facts.items())])
