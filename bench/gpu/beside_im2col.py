"""Times Lamina's OpenCL convolutions beside im2col with CLBlast's GEMM, on the same device."""

import argparse
import json
import os
import subprocess
from pathlib import Path

COMMAND = Path(__file__).resolve().parents[2] / "build" / "bin" / "lamina"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="zoo:resnet50")
    parser.add_argument("--batch", default="1")
    parser.add_argument("--runs", default="10")
    options = parser.parse_args()
    command = [str(COMMAND), "profile", options.model, "--device", "opencl", "--json"]
    command += ["--batch", options.batch, "--runs", options.runs]
    times = {}
    for name, kernel in (("Lamina", ""), ("im2col and CLBlast", "clblast")):
        output = subprocess.check_output(command, env=os.environ | {"LAMINA_GPU_KERNEL": kernel})
        profile = json.loads(output)
        times[name] = profile["total"]["unprofiled_ms"]
        print(f"{name}: {times[name]:.1f} ms on {profile['machine']['processor']}")
    print(f"ratio: {times['im2col and CLBlast'] / times['Lamina']:.2f}x")


if __name__ == "__main__":
    main()
