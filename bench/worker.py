"""One engine with one model in a process of its own, and the handle that drives it.

The process answers in lines of JSON: once when it has its first result, then once for each line
that asks for some seconds of timed runs.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from cases import UnavailableError
from engines import ENGINES, Array, Run, load_module


class Worker:
    """Idle thread pools spin, so the process is stopped whenever it is not being asked."""

    def __init__(
        self,
        engine: str,
        model: Path,
        example: Path,
        threads: int,
        precision: str = "f32",
        script: str = __file__,
    ) -> None:
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, script, engine, model, example, str(threads), precision],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env={**os.environ, "OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"},
        )

    def answer(self) -> Any:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        if not line:
            status = self._process.wait()
            self._log.seek(0)
            last_words = self._log.read().strip().splitlines()[-1:] if status > 0 else []
            raise UnavailableError(f"failed: {last_words[0] if last_words else f'status {status}'}")
        self._process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def time_runs(self, seconds: float) -> list[float]:
        print(seconds, file=self._process.stdin, flush=True)
        self._process.send_signal(signal.SIGCONT)
        return list(self.answer())

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()


def milliseconds_since(start: float) -> float:
    return 1000 * (time.perf_counter() - start)


def time_runs(run: Run, pictures: Array, seconds: float) -> list[float]:
    run(pictures)  # refills the caches and wakes the threads after another engine's turn
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        run(pictures)
        times.append(milliseconds_since(start))
    return times


def peak_megabytes() -> float:
    """Unlike getrusage, this does not count what the parent held before the exec."""
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kibibytes) * 1024 / 1e6


def worst_error(actual: Any, expected: Array) -> float:
    """The largest relative L2 error of any picture."""
    rows = expected.reshape(len(expected), -1).astype(np.float64)
    difference = np.asarray(actual).reshape(rows.shape) - rows
    return float(np.max(np.linalg.norm(difference, axis=1) / np.linalg.norm(rows, axis=1)))


def serve(name: str, model: Path, example: Path, threads: int, precision: str) -> None:
    os.setpgrp()  # the kernel hangs up on a stopped group whose parent has gone
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # some engines print
    engine = ENGINES[name]
    module = load_module(engine.module)
    pictures = np.load(example / "input.npy")

    start = time.perf_counter()
    run = engine.open(module, model, threads, precision)
    result = run(pictures)
    first = {"startup_ms": milliseconds_since(start), "peak_mb": peak_megabytes()}
    first["error"] = worst_error(result, np.load(example / "expected.npy"))
    print(json.dumps(first), file=answers)
    for seconds in sys.stdin:
        print(json.dumps(time_runs(run, pictures, float(seconds))), file=answers)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]), sys.argv[5])
