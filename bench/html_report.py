"""Times how long a model's HTML report takes to open in Chromium, and can take its picture."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

# The graph is drawn last, and the second frame after it begins once all is painted.
PAINTED = """async () => {
  while (!document.querySelector(".node")) await new Promise(requestAnimationFrame);
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  return performance.now();
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="zoo:resnet152")
    parser.add_argument(
        "--lamina", type=Path, default=Path(__file__).parents[1] / "build/bin/lamina"
    )
    parser.add_argument("--opens", type=int, default=7, help="each in a new tab with no cache")
    parser.add_argument("--screenshot", type=Path, help="a .png of the top of the page")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        subprocess.check_output([options.lamina, "profile", options.model, "-o", report])
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        times = []
        for _ in range(options.opens):
            page = browser.new_page(viewport={"width": 1280, "height": 800})
            page.goto(report.as_uri())
            times.append(page.evaluate(PAINTED))
            if options.screenshot:
                bottom = page.get_by_label("Roofline").evaluate("e => e.offsetTop + e.offsetHeight")
                page.set_viewport_size({"width": 1280, "height": bottom + 15})
                page.screenshot(path=options.screenshot)
            page.close()
        print(
            f"{options.model}: {report.stat().st_size / 1e3:.0f} kB, painted after "
            f"{statistics.median(times):.0f} ms (median of {len(times)}, slowest {max(times):.0f})"
        )
    if options.screenshot:
        picture = Image.open(options.screenshot).convert("RGB")
        picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(options.screenshot, optimize=True)


if __name__ == "__main__":
    main()
