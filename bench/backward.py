"""Times forward plus backward beside PyTorch, with batch norm in training mode on both sides."""

import argparse
import os
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from cases import cached
from engines import load_module
from report import line
from worker import Worker

CASES = ["resnet50:4", "resnet152:1", "googlenet:16"]
TITLES = {"lamina": "Lamina", "eager": "PyTorch eager", "compiled": "PyTorch compiled"}


def prepare(name: str, batch: int, size: int, cache: Path) -> Path:
    def write(folder: Path) -> None:
        load_module("networks").export(name, batch, size, folder / "model.onnx", fold=False)
        pictures = np.random.default_rng(0).standard_normal((batch, 3, size, size), np.float32)
        np.save(folder / "input.npy", pictures)

    return cached(cache.resolve() / f"{name}@{size}-batch{batch}-training", write)


def measure(case: str, arguments: argparse.Namespace) -> dict[str, tuple[float, float]]:
    """Each engine's median milliseconds, and its megabytes."""
    name, batch = case.split(":")
    folder = prepare(name, int(batch), arguments.size, arguments.cache)
    script = str(Path(__file__).with_name("backward_worker.py"))
    engines = ["lamina", *arguments.peers]
    with ExitStack() as stack:
        workers, peaks = {}, {}
        for engine in engines:
            worker = Worker(engine, folder, Path(name), arguments.threads, script=script)
            workers[engine] = stack.enter_context(closing(worker))
            peaks[engine] = worker.answer()
        times: dict[str, list[float]] = {engine: [] for engine in engines}
        for _ in range(arguments.rounds):
            for engine, worker in workers.items():
                times[engine] += worker.time_runs(arguments.seconds)
    return {engine: (median(times[engine]), peaks[engine]) for engine in engines}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=CASES, help="torchvision classifiers, as NAME:BATCH")
    add("--peers", nargs="+", choices=["eager", "compiled"], default=["eager", "compiled"])
    add("--size", type=int, default=224, help="of a picture's side (default: 224)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, default=3, help="turns for each engine (default: 3)")
    add("--seconds", type=float, default=1, help="length of a turn (default: 1)")
    add("--cache", type=Path, default=Path(__file__).parents[1] / "build" / "bench" / "models")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    titles = [TITLES[engine] for engine in ("lamina", *arguments.peers)]
    print("Median time of one step, and peak memory above that of the imports\n")
    print(line(["Network:batch", *titles, "Best peer / Lamina"]))
    print(line(["---"] + ["---:"] * (len(titles) + 1)), flush=True)
    ratios = []
    for case in arguments.cases:
        results = measure(case, arguments)
        ratios.append(min(results[peer][0] for peer in arguments.peers) / results["lamina"][0])
        cells = [f"{ms:.1f} ms, {megabytes:.0f} MB" for ms, megabytes in results.values()]
        print(line([case, *cells, f"{ratios[-1]:.2f}x"]), flush=True)
    print(line(["Geometric mean", *[""] * len(titles), f"**{geometric_mean(ratios):.2f}x**"]))


if __name__ == "__main__":
    main()
