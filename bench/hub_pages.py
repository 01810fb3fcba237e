"""Fills a new hub with results, then times its pages."""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from hubs import Hub, private_postgresql

UPLOAD = 2000  # results in one request


def made_up(number: int, setups: int, rng: random.Random) -> dict[str, Any]:
    """A short record. A few set-ups have many runs, as those of nightly jobs do."""
    setup = int(setups * rng.random() ** 3)
    ms = (1 + setup % 97) * rng.uniform(1, 1.1)
    return {
        "format": "lamina-profile",
        "version": 1,
        "date": f"{datetime(2024, 1, 1) + timedelta(minutes=7 * number):%FT%TZ}",
        "model": {"name": f"model-{setup % 40}"},
        "engine": {"name": f"engine-{setup % 7}", "version": f"1.{setup % 11}"},
        "machine": {"processor": f"processor-{setup % 211}", "os": "Debian 12"},
        "settings": {"device": "cpu", "precision": "f32", "batch": 1 << setup % 3, "threads": 4},
        "total": {"time_ms": ms},
        "layers": [{"index": 0, "name": "conv", "type": "Convolution", "time_ms": ms}],
    }


def page_ms(hub: Hub, path: str) -> list[float]:
    times = []
    for _ in range(20):
        start = time.perf_counter()
        status, body = hub.ask(path)
        times.append(1e3 * (time.perf_counter() - start))
        assert status == 200, body
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--lamina", type=Path, default=Path(__file__).parents[1] / "build/bin/lamina"
    )
    parser.add_argument("--results", type=int, default=100_000)
    parser.add_argument("--setups", type=int, default=10_000, help="at most")
    parser.add_argument("--model", default="zoo:resnet152", help="for the page of one result")
    parser.add_argument("--postgresql", action="store_true", help="in place of SQLite")
    options = parser.parse_args()
    profile = [options.lamina, "profile", options.model, "--runs", "1", "--json"]
    real = json.loads(subprocess.check_output(profile))
    rng = random.Random(1)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(private_postgresql()) if options.postgresql else None
        database = server.new_database() if server else f"{folder}/hub.db"
        hub = stack.enter_context(Hub(options.lamina, database))
        ids = []
        start = time.perf_counter()
        for first in range(0, options.results, UPLOAD):
            numbers = range(first, min(first + UPLOAD, options.results))
            ids += hub.push(*(made_up(number, options.setups, rng) for number in numbers))
        print(f"Stored {len(ids)} results in {time.perf_counter() - start:.1f} s\n")
        if server:
            server.execute(database, "ANALYZE")  # as it would by itself within a minute
        (real_id,) = hub.push(real)
        busiest = hub.get("results?model=model-0&machine=processor-0")["results"][0]["setup"]
        pages = {
            "List": "/",
            "List, far back": f"/?after={ids[len(ids) // 10]}",
            "Filter by model": "/?model=model-0",
            "Filter by engine and batch": "/?engine=engine-3&batch=2",
            "Filter that all pass": "/?device=cpu",
            "Search": "/?search=debian+processor-21",
            "Search that finds nothing": "/?search=nothing",
            f"Result ({options.model})": f"/results/{real_id}",
            "Ranking": "/ranking?model=model-0",
            "History of the busiest set-up": f"/history/{busiest}",
        }
        print("| Page | Median ms | Slowest of 20 |\n|---|---|---|")
        for name, path in pages.items():
            times = page_ms(hub, path)
            print(f"| {name} | {statistics.median(times):.1f} | {max(times):.1f} |")


if __name__ == "__main__":
    main()
