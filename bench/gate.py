"""How often `lamina compare --fail-above` passes a model against itself, and catches a slow layer.

Every profile is made by a process of its own.
"""

import argparse
import json
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

LAYERS = 12
SLOW_LAYER = 7


def chain(slow_width: int) -> str:
    """Convolutions of 1x4, and one of 1x`slow_width`. Its width changes no layer's shape."""
    text = 'input: "conv0" input_shape { dim: 1 dim: 128 dim: 40 dim: 40 }\n'
    for i in range(1, LAYERS + 1):
        width = slow_width if i == SLOW_LAYER else 4
        text += f"""layer {{ name: "conv{i}" type: "Convolution"
            bottom: "conv{i - 1}" top: "conv{i}"
            convolution_param {{ num_output: 128 kernel_h: 1 kernel_w: {width}
                                 pad_h: 0 pad_w: {width // 2} }} }}\n"""
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lamina", default=Path(__file__).parents[1] / "build/bin/lamina")
    parser.add_argument("--model", default="zoo:googlenet")
    parser.add_argument("--comparisons", type=int, default=20)
    parser.add_argument("--fail-above", default="5%")
    arguments, profile_options = parser.parse_known_args()

    def profile(model: object, record: Path, *options: str) -> Path:
        command = [arguments.lamina, "profile", str(model), "-o", record, *options]
        subprocess.run(command + profile_options, check=True, stdout=subprocess.DEVNULL)
        return record

    def compare(*records: Path) -> Any:
        command = [arguments.lamina, "compare", *records, "--fail-above", arguments.fail_above]
        return json.loads(subprocess.run([*command, "--json"], stdout=subprocess.PIPE).stdout)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        count = arguments.comparisons
        records = [profile(arguments.model, folder / f"{i}.json") for i in range(count + 1)]
        alarms = [compare(*pair)["regressions"] for pair in pairwise(records)]
        print(f"{arguments.model} against itself: {alarms.count([])} of {count} pass")
        for alarm in filter(None, alarms):
            print("  False alarm:", *alarm)

        records = []
        for width in 4, 8:
            model = folder / "chain.prototxt"
            model.write_text(chain(width))
            records.append(profile(model, folder / f"width{width}.json", "--algorithms", "direct"))
        caught = compare(*records)["regressions"]
        print(f"conv{SLOW_LAYER} with twice the work:", *caught or ["not caught"], sep="\n  ")


if __name__ == "__main__":
    main()
