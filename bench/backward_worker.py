"""One step of training in Lamina or PyTorch, in a process of its own. See worker.py."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from engines import Array, load_module
from worker import peak_megabytes, time_runs

# Takes seconds, and gives the milliseconds of each step.
Timer = Callable[[float], list[float]]


def open_lamina(lamina: Any, folder: Path, pictures: Array, threads: int) -> Timer:
    def load() -> Any:
        return lamina.load(folder / "model.onnx", threads=threads)

    # A profile also fills memory to measure its bandwidth, so the peak is taken from this call. It
    # holds the same tensors as a profiled step, and the gradient of the pictures besides.
    model = load()
    (output,) = model.outputs
    model.gradients({"input": pictures}, {output.name: np.ones(output.shape, np.float32)})
    model = load()

    def time_steps(seconds: float) -> list[float]:
        runs = max(3, round(5 * seconds))
        record = model.profile({"input": pictures}, backward=True, runs=runs).to_dict()
        return [record["total"]["time_ms"]]

    return time_steps


def open_torch(torch: Any, name: str, pictures: Array, threads: int, compiled: bool) -> Timer:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    network = load_module("networks").create(name).train().to(memory_format=torch.channels_last)
    forward = torch.compile(network) if compiled else network
    x = torch.from_numpy(pictures).contiguous(memory_format=torch.channels_last)
    dy = torch.randn(len(pictures), 1000)

    def step(_: Array) -> None:
        network.zero_grad()
        forward(x).backward(dy)

    step(pictures)
    return lambda seconds: time_runs(step, pictures, seconds)


def serve(engine: str, folder: Path, name: str, threads: int) -> None:
    os.setpgrp()
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    pictures = np.load(folder / "input.npy")
    module = load_module("lamina" if engine == "lamina" else "torch")
    if engine != "lamina":
        load_module("networks")
    before = peak_megabytes()
    if engine == "lamina":
        timer = open_lamina(module, folder, pictures, threads)
    else:
        timer = open_torch(module, name, pictures, threads, engine == "compiled")
    print(json.dumps(peak_megabytes() - before), file=answers)
    for seconds in sys.stdin:
        print(json.dumps(timer(float(seconds))), file=answers)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
