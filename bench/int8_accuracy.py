"""Top-1 accuracy of a classifier in float32, and after `lamina optimize --quantize int8`.

FOLDER holds pictures and a labels.txt with lines of "FILE CLASS". Every fifth picture calibrates,
and the rest are scored.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path


def top_classes(lamina: Path, model: Path, pictures: list[Path], options: list[str]) -> list[int]:
    command: list[str | Path] = [lamina, "run", model, *pictures, "--top", "1", "--json", *options]
    results = json.loads(subprocess.check_output(command))["results"]
    return [result["outputs"][0]["top"][0]["index"] for result in results]


def matches(a: list[int], b: list[int]) -> str:
    count = sum(x == y for x, y in zip(a, b, strict=True))
    return f"{100 * count / len(a):.2f}% ({count} of {len(a)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--lamina", type=Path, default=Path(__file__).parents[1] / "build/bin/lamina"
    )
    arguments, options = parser.parse_known_args()  # the rest go to Lamina, such as --preprocess
    lamina, model, folder = arguments.lamina, arguments.model, arguments.folder.resolve()
    rows = [line.split() for line in (folder / "labels.txt").read_text().splitlines() if line]
    scored = [row for index, row in enumerate(rows) if index % 5]
    pictures = [folder / name for name, _ in scored]
    truth = [int(label) for _, label in scored]

    with tempfile.TemporaryDirectory() as scratch:
        for name, _ in rows[::5]:
            Path(scratch, name).symlink_to(folder / name)
        quantized = Path(scratch, "int8.onnx")
        quantize: list[str | Path] = [
            "-o",
            quantized,
            "--quantize",
            "int8",
            "--calibrate",
            scratch,
            *options,
        ]
        subprocess.run([lamina, "optimize", model, *quantize], check=True)
        exact = top_classes(lamina, model, pictures, options)
        rounded = top_classes(lamina, quantized, pictures, options)
    print(f"float32     {matches(exact, truth)}")
    print(f"int8        {matches(rounded, truth)}")
    print(f"same class  {matches(rounded, exact)}")


if __name__ == "__main__":
    main()
