"""Times Lamina beside OpenVINO, ONNX Runtime, ncnn and MNN, at equal precision."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from cases import Case, UnavailableError
from engines import ENGINES
from report import Result, Row, machine, markdown
from worker import Worker

MODELS = ["googlenet", "inception_v3", "resnet50", "resnet152"]
# Relative L2. Float32 Winograd is well inside the first, and bfloat16 outside. The others only
# catch a result that is plainly wrong, since seeded networks magnify rounding.
TOLERANCES = {"f32": 1e-3, "bf16": 0.2, "int8": 0.6}


@contextmanager
def noting_problem(result: Result) -> Iterator[None]:
    try:
        yield
    except UnavailableError as problem:
        result.problem = str(problem)


def start(engine: str, case: Case, row: Row, stack: ExitStack) -> Worker:
    """Takes an engine to its first result in a new process, and checks that result."""
    if row.precision not in ENGINES[engine].precisions:
        raise UnavailableError(f"is not run at {row.precision}")
    result = row.results[engine]
    files = case.files(ENGINES[engine].file_format, row.precision)
    worker = Worker(engine, files, case.source(), row.threads, row.precision)
    stack.enter_context(closing(worker))
    first = worker.answer()
    error = first.pop("error")
    if not error <= TOLERANCES[row.precision]:
        raise UnavailableError(f"disagrees, with a relative error of {error:.1e}")
    result.error = error
    for measure, value in first.items():
        result.samples.setdefault(measure, []).append(value)
    return worker


def turns(results: dict[str, Result], rounds: int) -> Iterator[tuple[str, Result]]:
    """Each round starts with the next engine, so that no place in the order favours one."""
    names = list(results)
    for first in range(rounds):
        for place in range(len(names)):
            name = names[(first + place) % len(names)]
            if results[name].problem is None:
                yield name, results[name]


def measure_runs(case: Case, row: Row, rounds: int, seconds: float) -> None:
    with ExitStack() as stack:
        workers = {}
        for name, result in row.results.items():
            with noting_problem(result):
                workers[name] = start(name, case, row, stack)
        for name, result in turns(row.results, rounds):
            with noting_problem(result):
                result.samples.setdefault("run_ms", []).extend(workers[name].time_runs(seconds))


def measure_startup(case: Case, row: Row, rounds: int) -> None:
    for name, result in turns(row.results, rounds):
        with noting_problem(result), ExitStack() as stack:
            start(name, case, row, stack)


def counts(text: str) -> list[int]:
    values = [int(part) for part in text.split(",")]
    if min(values) < 1:
        raise ValueError(text)
    return values


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "models", nargs="*", default=MODELS, help="torchvision names or .onnx files, as NAME[@SIZE]"
    )
    add("--batch", type=counts, default=[1], metavar="N,...", help="default: 1")
    cpus = len(os.sched_getaffinity(0))
    add("--threads", type=counts, default=[cpus], metavar="N,...", help=f"default: {cpus}")
    add("--precision", choices=list(TOLERANCES), default="f32", help="default: f32")
    add("--engines", type=lambda text: text.split(","), default=list(ENGINES), metavar="NAME,...")
    add("--rounds", type=int, default=5, help="turns for each engine (default: 5)")
    add("--seconds", type=float, default=1, help="length of a turn (default: 1)")
    add("--startup", action="store_true", help="measure file to first result, and peak memory")
    add("--json", action="store_true", help="print every sample as JSON, in place of the tables")
    usual_cache = Path(__file__).parents[1] / "build" / "bench" / "models"
    add("--cache", type=Path, default=usual_cache, help="folder for exported and converted models")
    arguments = parser.parse_args()
    if unknown := set(arguments.engines) - set(ENGINES):
        parser.error(f"unknown engine {min(unknown)}, expected some of {','.join(ENGINES)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def prepare_cases(arguments: argparse.Namespace) -> list[Case]:
    cases = [
        Case.parse(model, batch, arguments.cache)
        for batch in arguments.batch
        for model in arguments.models
    ]
    for case in cases:
        try:
            case.source()
        except (UnavailableError, OSError, ValueError) as problem:
            print(f"cannot prepare {case.model}: {problem}", file=sys.stderr)
            sys.exit(2)
    return cases


def main() -> int:
    arguments = parse_arguments()
    rows = []
    for case in prepare_cases(arguments):
        for threads in arguments.threads:
            print(f"measuring {case.label}, batch {case.batch}, threads {threads}", file=sys.stderr)
            results = {name: Result() for name in arguments.engines}
            row = Row(case.label, case.batch, threads, results, arguments.precision)
            if arguments.startup:
                measure_startup(case, row, arguments.rounds)
            else:
                measure_runs(case, row, arguments.rounds, arguments.seconds)
            rows.append(row)

    measures = ["startup_ms", "peak_mb"] if arguments.startup else ["run_ms"]
    facts = machine(arguments.engines)
    if arguments.json:
        records = [
            asdict(row)
            | {name: {"medians": row.medians(name), "ratio": row.ratio(name)} for name in measures}
            for row in rows
        ]
        print(json.dumps({"machine": facts, "rows": records}))
    else:
        print(markdown(rows, measures, facts))
    return int(any(row.results.get("lamina", Result()).problem for row in rows))


if __name__ == "__main__":
    sys.exit(main())
