"""Time and peak memory of `lamina show` on a large trace in PyTorch's form, plain and gzipped."""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

LAYERS = 50
EVENT = """  {{
    "ph": "X", "cat": "{}", "name": "{}", "pid": 4242, "tid": 4242,
    "ts": {:.3f}, "dur": {:.3f},
    "args": {{
      "External id": {}, "Input type": ["float", "float"],
      "Input Dims": [[1, 64, 56, 56], [64, 64, 3, 3]]
    }}
  }},
"""


def write_trace(path: Path, size: int) -> None:
    """Each step has 50 convolutions of 90 µs, with two operators nested in each."""
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [\n')
        step = 0
        while file.tell() < size:
            start = 1e12 + step * LAYERS * 100
            events = [("user_annotation", f"ProfilerStep#{step}", start, LAYERS * 100)]
            for layer in range(LAYERS):
                for depth, name in enumerate(["conv2d", "convolution", "_convolution"]):
                    at = start + layer * 100 + depth
                    events.append(("cpu_op", f"aten::{name}", at, 90 - 2 * depth))
            file.write("".join(EVENT.format(*event, step) for event in events))
            step += 1
        file.write('{"ph": "i", "name": "Record Window End", "ts": 0}]}\n')


def measure(lamina: Path, trace: Path) -> None:
    start = time.perf_counter()
    with subprocess.Popen([lamina, "show", trace, "--json"], stdout=subprocess.PIPE) as process:
        assert process.stdout
        record = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - start
    assert len(record["layers"]) == LAYERS
    assert abs(record["total"]["layers_ms"] - LAYERS * 0.09) < 1e-6
    print(
        f"{trace.name}, {trace.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of CPU), peak {usage.ru_maxrss * 1024e-6:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lamina", default=Path(__file__).parents[1] / "build/bin/lamina")
    parser.add_argument("--megabytes", type=int, default=500)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        plain, packed = Path(folder, "trace.json"), Path(folder, "trace.json.gz")
        write_trace(plain, arguments.megabytes * 10**6)
        with plain.open("rb") as source, gzip.open(packed, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target)
        measure(arguments.lamina, plain)
        measure(arguments.lamina, packed)


if __name__ == "__main__":
    main()
