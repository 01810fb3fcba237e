"""Time and peak memory of every command on small and large inputs, and how they grow.

Ten times the layers, pixels or rows should cost at most twelve times as much. Memory is measured by
GNU time, since a child of this process would start with its peak.
"""

import argparse
import itertools
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import synthetic
from hubs import Hub
from PIL import Image

MOST_GROWTH = 12
ON_TWO_THREADS = ("--threads", 2)
IN_PYTHON = """import sys, numpy, lamina
model = lamina.load(sys.argv[1], threads=2, batch=int(sys.argv[2]))
model.run({each.name: numpy.ones(each.shape, each.dtype) for each in model.inputs})
model.outputs"""

Command = Sequence[object]
Cases = Sequence[dict[str, Command]]  # the same commands, by name, for each size


@dataclass(order=True)
class Cost:
    ms: float
    megabytes: float


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path, hub: Hub) -> None:
        self.options = options
        self.lamina = options.build / "bin/lamina"
        self.folder = folder
        self.hub = hub
        self.misses: list[str] = []
        self.pictures = folder / "pictures"
        for name, index in itertools.product("ab", range(2)):
            self.picture = write_picture(self.pictures / name / f"{index}.png", 32, 32)

    def cost(self, command: Command) -> Cost:
        report = self.folder / "time.txt"
        clock = children_seconds if self.options.cpu else time.perf_counter
        start = clock()
        done = subprocess.run(
            ["time", "-o", report, "-f", "%M", *map(str, command)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": str(self.options.build / "python")},
        )
        seconds = clock() - start
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip())
        return Cost(1000 * seconds, int(report.read_text()) * 1024e-6)

    def table(
        self, title: str, columns: Iterable[object], cases: Cases, is_judged: bool = True
    ) -> None:
        """A row for each command. Its growth is from the last case but one to the last."""
        print(f"\n{title:<30}{''.join(f'{column!s:>22}' for column in columns)}     time  memory")
        tries = range(self.options.tries if is_judged else 1)
        for name in filter(self.is_wanted, cases[0]):
            try:
                costs = [min(self.cost(case[name]) for _ in tries) for case in cases]
            except RuntimeError as error:
                self.judge(f"{title}, {name}", f"  {name:<28}{error}", False)
                continue
            cells = "".join(f"{cost.ms:>10.0f} ms{cost.megabytes:>6.0f} MB" for cost in costs)
            slower = costs[-1].ms / costs[-2].ms
            larger = costs[-1].megabytes / costs[-2].megabytes
            line = f"  {name:<28}{cells}{slower:>8.1f}x{larger:>7.1f}x"
            self.judge(
                f"{title}, {name}", line, max(slower, larger) <= MOST_GROWTH or not is_judged
            )

    def is_wanted(self, name: str) -> bool:
        return not self.options.commands or name in self.options.commands.split(",")

    def judge(self, name: str, line: str, is_met: bool) -> None:
        print(line if is_met else f"{line}  MISSED", flush=True)
        if not is_met:
            self.misses.append(name)

    def model_commands(self, model: Path, batch: int = 1) -> dict[str, Command]:
        """The profile's record is left beside the model."""
        common = (model, "--batch", batch, *ON_TWO_THREADS)
        profile = (self.lamina, "profile", *common, "--runs", 3)
        pictures = [self.picture] * batch
        training = ("--data", self.pictures, "--iterations", 2, "--rate", 1e-9, "--overwrite")
        return {
            "inspect": (self.lamina, "inspect", *common),
            "profile": (*profile, "-o", model.with_suffix(".json")),
            "profile --backward": (*profile, "--backward"),
            "run": (self.lamina, "run", *common, *pictures, "--preprocess", "unit"),
            "optimize": (self.lamina, "optimize", *common, "-o", self.folder / "out.onnx"),
            "train": (self.lamina, "train", *common, *training, "-o", self.folder / "trained"),
            "Python": (sys.executable, "-c", IN_PYTHON, model, batch),
        }

    def result_commands(self, result: Path) -> dict[str, Command]:
        return {
            "show": (self.lamina, "show", result, "--all"),
            "HTML report": (self.lamina, "show", result, "-o", self.folder / "report.html"),
            "compare": (self.lamina, "compare", result, result, "--fail-above", "5%"),
            "push": (self.lamina, "push", result, "--to", self.hub.url),
        }


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def write_picture(path: Path, width: int, height: int) -> Path:
    """Smooth with some grain, so that it compresses as a photograph does."""
    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(0, 240, (9, 16, 3), np.uint8))
    pixels = np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels + random.integers(0, 8, pixels.shape, np.uint8)).save(path)
    return path


def grow_layers(bench: Bench, form: str) -> None:
    counts = [10, bench.options.layers // 10, bench.options.layers]
    for name, body in synthetic.BODIES.items():
        cases = []
        for count in counts:
            network = synthetic.Network(body, count)
            model = synthetic.FORMATS[form](network, bench.folder / f"{form}-{name}-{count}")
            cases.append(bench.model_commands(model))
            if form == "onnx":  # a record is the same from any format
                cases[-1] |= bench.result_commands(model.with_suffix(".json"))
        bench.table(f"Layers: {form}, {name}", counts, cases)


def grow_pictures(bench: Bench) -> None:
    sizes = [(32, 32), (1214, 683), (3840, 2160)]
    model = synthetic.write_caffe(synthetic.Network(synthetic.chain, 10), bench.folder / "small")
    for ending in ("jpg", "png"):
        cases: list[dict[str, Command]] = []
        for width, height in sizes:
            folder = bench.folder / f"{ending}-{width}"
            picture = write_picture(folder / f"a/0.{ending}", width, height)
            shutil.copy(picture, picture.with_stem("1"))
            shutil.copytree(picture.parent, folder / "b")
            common = (model, "--preprocess", "unit", *ON_TWO_THREADS)
            whole = (*common, picture, "--shape", f"data=1x3x{height}x{width}")
            quantized = ("--quantize", "int8", "--calibrate", folder, "-o", folder / "int8.onnx")
            training = (
                "--data",
                folder,
                "--batch",
                2,
                "--iterations",
                2,
                "--overwrite",
                "-o",
                folder / "trained",
            )
            cases.append(
                {
                    "run": (bench.lamina, "run", *common, picture),
                    "run at full size": (bench.lamina, "run", *whole),
                    "profile at full size": (bench.lamina, "profile", *whole, "--runs", 3),
                    "optimize": (bench.lamina, "optimize", *common, *quantized),
                    "train": (bench.lamina, "train", *common, *training),
                }
            )
        bench.table(f"Pixels: {ending}", (f"{width}x{height}" for width, height in sizes), cases)


def grow_batch(bench: Bench) -> None:
    network = synthetic.Network(synthetic.residual, 100)
    for form, write in synthetic.FORMATS.items():
        model = write(network, bench.folder / f"batch-{form}")
        cases = [bench.model_commands(model, batch) for batch in (1, 256)]
        bench.table(f"Batch: {form}", (1, 256), cases, is_judged=False)


def grow_logs(bench: Bench) -> None:
    counts = [10, bench.options.rows // 10, bench.options.rows]
    for tool, text in synthetic.LOGS.items():
        logs = [bench.folder / f"{count}.log" for count in counts]
        for log, count in zip(logs, counts):
            log.write_text(text(count))
        bench.table(f"Rows: {tool}", counts, [bench.result_commands(log) for log in logs])


def grow_weights(bench: Bench, form: str) -> None:
    sizes = [bench.options.megabytes // 10, bench.options.megabytes]
    cases = []
    for size in sizes:
        stem = bench.folder / f"heavy-{size}"
        model = synthetic.FORMATS[form](synthetic.Network(synthetic.heavy, size // 20 + 4), stem)
        cases.append(bench.model_commands(model))
    bench.table(f"Weights: {form}", (f"{size} MB" for size in sizes), cases, is_judged=False)


def start_up(bench: Bench) -> None:
    import networks

    import lamina

    def judge(name: str, figure: float, limit: int, unit: str) -> None:
        bench.judge(name, f"{name:<30}{figure:>8.1f} {unit}, under {limit}", figure < limit)

    def median_ms(*arguments: object) -> float:
        return statistics.median(bench.cost([bench.lamina, *arguments]).ms for _ in range(21))

    resnet = bench.folder / "resnet152.onnx"
    networks.export("resnet152", 1, 224, resnet, fold=False)
    print()
    judge("--help", median_ms("--help"), 20, "ms")
    judge("inspect ResNet-152, Caffe", median_ms("inspect", "zoo:resnet152"), 100, "ms")
    judge("inspect ResNet-152, ONNX", median_ms("inspect", resnet), 100, "ms")

    # The whole call of a network with one addition, which is more than what Python adds.
    tiny = bench.folder / "tiny.prototxt"
    tiny.write_text(
        "input: 'x' input_shape { dim: 1 } "
        "layer { name: 'y' type: 'Power' bottom: 'x' top: 'y' power_param { shift: 1 } }"
    )
    model, inputs = lamina.load(tiny), {"x": np.ones(1, np.float32)}
    seconds = statistics.median(timeit.repeat(lambda: model.run(inputs), number=1000, repeat=21))
    judge("A call from Python", seconds * 1000, 20, "µs")


PARTS: dict[str, Callable[[Bench], None]] = {
    **{f"layers-{form}": partial(grow_layers, form=form) for form in synthetic.FORMATS},
    "pixels": grow_pictures,
    "batch": grow_batch,
    "rows": grow_logs,
    **{f"weights-{form}": partial(grow_weights, form=form) for form in synthetic.FORMATS},
    "start": start_up,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[""], help=f"starts of {', '.join(PARTS)}")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--commands", help="only these rows, as in profile,show")
    parser.add_argument("--layers", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--megabytes", type=int, default=2000, help="train needs 7 times as much")
    parser.add_argument("--tries", type=int, default=2, help="the fastest counts")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    sys.path.insert(0, str(options.build / "python"))
    misses = []
    for name, part in PARTS.items():
        if not name.startswith(tuple(options.parts)):
            continue
        with (
            tempfile.TemporaryDirectory() as folder,
            Hub(options.build / "bin/lamina", Path(folder, "hub.db")) as hub,
        ):
            bench = Bench(options, Path(folder), hub)
            part(bench)
            misses += bench.misses
    sys.exit(f"\nMissed: {'; '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()
