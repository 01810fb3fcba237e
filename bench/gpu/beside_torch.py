"""Times Lamina beside PyTorch on a GPU, and prints a Markdown table. `check` runs it."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import networks
import numpy as np
import torch

HERE = Path(__file__).parent
# Of the relative L2 error against PyTorch's float32 on the CPU, for each picture.
TOLERANCES = {"f32": 1e-4, "tf32": 3e-2, "f16": 3e-2, "bf16": 2e-1}
SLOW_TO_COMPILE = ("inception_v3", "resnet152")
PICTURES = 3  # a batch repeats them


class Case(NamedTuple):
    network: str
    batch: int
    precision: str


def size_of(network: str) -> int:
    return 299 if network == "inception_v3" else 224


def lamina(command: str, case: Case, folder: Path, *arguments: str) -> Any:
    libraries = f"{os.environ['LAMINA_LIBRARIES']}:{os.environ['LD_LIBRARY_PATH']}"
    model = folder / f"{case.network}.onnx"
    settings = f"--json --device cuda --batch {case.batch} --precision {case.precision}".split()
    output = subprocess.check_output(
        [HERE / "bin" / "lamina", command, model, *arguments, *settings],
        env=os.environ | {"LD_LIBRARY_PATH": libraries},
    )
    return json.loads(output)


def time_lamina(cases: list[Case], folder: Path) -> dict[Case, Any]:
    expected = {}
    for name in {case.network for case in cases}:
        size = size_of(name)
        networks.export(name, 1, size, folder / f"{name}.onnx")
        pictures = torch.randn(PICTURES, 3, size, size)
        expected[name] = (pictures.numpy(), networks.seeded(name, size)(pictures).numpy())
    profiles = {}
    for case in cases:
        profile = profiles[case] = lamina("profile", case, folder, "--runs", "40")
        x, y = (array[np.arange(case.batch) % PICTURES] for array in expected[case.network])
        np.save(folder / "x.npy", x)
        with tempfile.TemporaryDirectory() as results:
            lamina("run", case, folder, str(folder / "x.npy"), "--save", results)
            actual = np.load(next(Path(results).glob("*.npy")))
        errors = np.linalg.norm(actual - y, axis=1) / np.linalg.norm(y, axis=1)
        profile["error"] = float(errors.max())
        print(*case, profile["total"]["device_ms"], profile["error"], file=sys.stderr)
    return profiles


def time_lamina_backward(cases: list[Case], folder: Path) -> dict[Case, Any]:
    for name in {case.network for case in cases}:
        networks.export(name, 1, size_of(name), folder / f"{name}.onnx", fold=False)
    profiles = {}
    for case in cases:
        profiles[case] = lamina("profile", case, folder, "--backward", "--runs", "5")
        print(*case, profiles[case]["total"]["device_ms"], file=sys.stderr)
    return profiles


def time_torch(cases: list[Case], direction: str) -> dict[Case, Any]:
    """The workers load and compile side by side, but tune and are timed one at a time."""

    def start(case: Case) -> subprocess.Popen[str]:
        arguments = [case.network, str(size_of(case.network)), str(case.batch), case.precision]
        command = [sys.executable, str(HERE / "torch_worker.py"), *arguments, direction]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(worker: subprocess.Popen[str]) -> None:
        print(file=worker.stdin, flush=True)

    def answer(case: Case, stage: str) -> Any:
        output = workers[case].stdout
        assert output
        message = json.loads(output.readline())
        print(f"{time.monotonic() - began:.0f} s", *case, stage, message or "", file=sys.stderr)
        return message

    began = time.monotonic()
    workers = {case: start(case) for case in cases}
    try:
        for case in sorted(cases, key=lambda case: case.network not in SLOW_TO_COMPILE):
            answer(case, "loaded")
            ask(workers[case])
            answer(case, "tuned")
            ask(workers[case])
        times = {}
        if direction == "forward":  # its copies are timed on the host, which must be quiet
            for case in cases:
                answer(case, "compiled")
        for case in sorted(cases, key=lambda case: case.network in SLOW_TO_COMPILE):
            if direction == "backward":
                answer(case, "compiled")
            ask(workers[case])
            times[case] = answer(case, "timed")
        return times
    finally:
        for worker in workers.values():
            worker.kill()
            worker.wait()


def print_table(
    cases: list[Case], ours: dict[Case, Any], theirs: dict[Case, Any], backward: bool
) -> None:
    """PyTorch keeps its parameters on the GPU, so a backward pass has no copies to compare."""
    figures = {"device_ms": ""} if backward else {"device_ms": "", "unprofiled_ms": " with copies"}
    columns = ["Network", "Batch", "Precision"]
    for suffix in figures.values():
        columns += [f"Lamina{suffix}", f"PyTorch{suffix}", "Ratio"]
    columns.append("Lamina with copies" if backward else "Error")
    print(f"| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")
    for case in cases:
        profile = ours.get(case, {"total": {}})
        cells = [str(part) for part in case]
        for figure in figures:
            mine = profile["total"].get(figure, np.nan)
            best = min((mode[figure] for mode in theirs.get(case, {}).values()), default=np.nan)
            cells += [f"{mine:.3f}", f"{best:.3f}", f"{best / mine:.2f}x"]
        with_copies = profile["total"].get("unprofiled_ms", np.nan)
        cells.append(f"{with_copies:.3f}" if backward else f"{profile.get('error', np.nan):.0e}")
        print(f"| {' | '.join(cells)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", default="googlenet,inception_v3,resnet50,resnet152")
    parser.add_argument("--batch", default="1,128")
    parser.add_argument("--precision", default="f32,f16")
    parser.add_argument("--engines", default="lamina,torch")
    parser.add_argument("--backward", action="store_true", help="time forward plus backward")
    parser.add_argument("--save", type=Path, help="a JSON file for every profile and time")
    options = parser.parse_args()
    cases = [
        Case(network, int(batch), precision)
        for precision in options.precision.split(",")
        for batch in options.batch.split(",")
        for network in options.networks.split(",")
    ]
    with tempfile.TemporaryDirectory() as folder:
        time_ours = time_lamina_backward if options.backward else time_lamina
        ours = time_ours(cases, Path(folder)) if "lamina" in options.engines else {}
    direction = "backward" if options.backward else "forward"
    theirs = time_torch(cases, direction) if "torch" in options.engines else {}
    if options.save:
        records = [[*case, ours.get(case), theirs.get(case)] for case in cases]
        options.save.write_text(json.dumps(records))

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, milliseconds\n")
    print_table(cases, ours, theirs, options.backward)
    return int(any(not ours[case].get("error", 0) < TOLERANCES[case.precision] for case in ours))


if __name__ == "__main__":
    sys.exit(main())
