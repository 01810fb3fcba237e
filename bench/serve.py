"""Times `lamina serve` on loopback, beside ONNX Runtime and Pillow behind FastAPI.

    python bench/serve.py resnet50.onnx photos/

The model takes 224x224 pictures in batches of any size, and the folder holds JPEG files.
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
import onnx
from load import Outcome, closed_loop, open_loop, post, round_trips
from onnx import helper
from servers import ModelServer, Server

import lamina

BENCH = Path(__file__).resolve().parent
COMMAND = BENCH.parent / "build/bin/lamina"
PREDICT = "/services/m/predict?best=5"
CORES = len(os.sched_getaffinity(0))


def serve(model: Path) -> ModelServer:
    return ModelServer(COMMAND, f"m={model}", "--preprocess", "imagenet")


def tensor_request(server: ModelServer, side: int) -> bytes:
    name = server.call("GET", "/v2/models/m")["inputs"][0]["name"]
    data = np.random.default_rng(0).normal(size=(3, side, side)).astype(np.float32).tobytes()
    entry = {
        "name": name,
        "shape": [1, 3, side, side],
        "datatype": "FP32",
        "parameters": {"binary_data_size": len(data)},
    }
    text = json.dumps({"inputs": [entry], "parameters": {"binary_data_output": True}}).encode()
    return post(
        "/v2/models/m/infer", text + data, f"Inference-Header-Content-Length: {len(text)}\r\n"
    )


def small_model(folder: Path, side: int) -> Path:
    """The mean of each colour."""
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, side, side])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph([helper.make_node("GlobalAveragePool", ["x"], ["y"])], "m", [x], [y])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "m.onnx"
    )
    return folder / "m.onnx"


def engine_rate(model: Path, photos: list[Path], batch: int) -> float:
    arguments: list[str | Path] = [
        COMMAND,
        "profile",
        model,
        *photos[:batch],
        "--preprocess",
        "imagenet",
        "--json",
    ]
    record = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)
    return float(1e3 * batch / record["total"]["time_ms"])


def throughput(model: Path, photos: list[Path], clients: list[int], rounds: int) -> None:
    requests = [post(PREDICT, photo.read_bytes()) for photo in photos]
    with ExitStack() as stack:
        servers: dict[str, list[Server]] = {"Lamina": [stack.enter_context(serve(model))]}
        # Each process has its own port, since those that share one take its clients unevenly.
        for processes, threads in (CORES, 1), (1, CORES):
            peer = sys.executable, BENCH / "fastapi_peer.py", model, threads
            group = [stack.enter_context(Server(*peer)) for _ in range(processes)]
            servers[f"FastAPI, {processes} x {threads} threads"] = group
        ports = {name: [server.port for server in group] for name, group in servers.items()}
        answers = set()
        for name, (server, *_) in servers.items():
            closed_loop(ports[name], requests, 16, 128, Outcome())
            found = json.loads(server.ask(PREDICT, "POST", photos[0].read_bytes())[1])
            answers.add(str([one["cat"] for one in found["body"]["predictions"][0]["classes"]]))
        assert len(answers) == 1, answers
        outcomes = {(count, name): Outcome() for count in clients for name in servers}
        alone: dict[int, list[float]] = {1: [], 8: [], 16: []}
        for _ in range(rounds):
            for (count, name), outcome in outcomes.items():
                closed_loop(ports[name], requests, count, 64 + 8 * count, outcome)
            for batch, rates in alone.items():
                rates.append(engine_rate(model, photos, batch))
    print("| Clients | Server | Requests/s | Median ms | p99 ms |\n|--:|---|--:|--:|--:|")
    for (count, name), outcome in outcomes.items():
        figures = outcome.rate(), outcome.percentile(50), outcome.percentile(99)
        print(f"| {count} | {name} |", " | ".join(f"{figure:.1f}" for figure in figures), "|")
    for batch, rates in alone.items():
        print(f"The engine alone, batch {batch}: {mean(rates):.1f} pictures/s")


def run_seconds(server: Server) -> float:
    return float(re.findall(rb'stage="run"} (.*)', server.ask("/metrics")[1])[0])


def bare_socket(listener: socket.socket, model: Path, side: int, length: int, runs: Any) -> None:
    """What no server can avoid: it receives the bytes, runs the model and sends a few back."""
    loaded = lamina.load(model)
    inputs = {loaded.inputs[0].name: np.ones((1, 3, side, side), np.float32)}
    request = bytearray(length)
    client = listener.accept()[0]
    while client.recv_into(request, length, socket.MSG_WAITALL):
        start = time.perf_counter()
        loaded.run(inputs)
        runs.value += time.perf_counter() - start
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


def overhead(model: Path, side: int, count: int) -> None:
    with serve(model) as server:
        request = tensor_request(server, side)
        before = []
        trip = mean(
            round_trips(server.port, request, count, lambda: before.append(run_seconds(server)))
        )
        run = 1e3 * (run_seconds(server) - before[0]) / count
    with socket.create_server(("127.0.0.1", 0)) as listener:
        runs = multiprocessing.Value("d")
        arguments = listener, model, side, len(request), runs
        peer = multiprocessing.Process(target=bare_socket, args=arguments)
        peer.start()
        bare = round_trips(
            listener.getsockname()[1], request, count, lambda: setattr(runs, "value", 0)
        )
        peer.join()
    floor = mean(bare) - 1e3 * runs.value / count
    print(
        f"{model.name}, {len(request)} bytes: the run takes {run:.3f} ms, and a round trip",
        f"{trip - run:.3f} more; with a bare socket, {floor:.3f} more",
    )


def idle_connections(model: Path) -> None:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with serve(model) as server, ExitStack() as stack:
        request = tensor_request(server, 32)
        before = round_trips(server.port, request, 5000)
        address = "127.0.0.1", server.port
        others = [stack.enter_context(socket.create_connection(address)) for _ in range(1000)]
        among = []
        for part in request[:200], *(request[at : at + 1] for at in range(200, 249)):
            for slow in others[::2]:
                slow.sendall(part)
            among += round_trips(server.port, request, 100)
    for name, times in ("alone", before), ("among 500 idle and 500 slow connections", among):
        print(f"A client {name}: median {median(times):.3f} ms, p99 {np.percentile(times, 99):.3f}")


def overload(model: Path, photos: list[Path]) -> None:
    requests = [post(PREDICT, photo.read_bytes()) for photo in photos]
    with serve(model) as server:
        for _ in range(2):
            closed_loop([server.port], requests, 32, 256, usual := Outcome())
        for _ in range(5):
            outcome = open_loop(server.port, requests, 10 * usual.rate(), 6)
            print(
                f"Of {10 * usual.rate():.0f} a second, {outcome.rate():.0f} are answered",
                f"and {outcome.rate(503):.0f} shed:",
                f"p99 {outcome.percentile(99):.0f} ms, {server.resident_bytes() / 1e6:.0f} MB",
            )


def endurance(model: Path) -> None:
    with serve(model) as server:
        requests = [tensor_request(server, 32)]
        for total in range(20_000, 120_001, 20_000):
            closed_loop([server.port], requests, 16, 20_000, outcome := Outcome())
            print(
                f"After {total} requests, at {outcome.rate():.0f}/s:",
                f"{server.resident_bytes() / 1e6:.1f} MB",
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["throughput", "overhead", "load"])
    options = parser.parse_args()
    photos = (sorted(options.photos.rglob("*.[jJ][pP]*[gG]")) * 16)[:256]
    with tempfile.TemporaryDirectory() as folder:
        if options.only in (None, "throughput"):
            throughput(options.model, photos, options.clients, options.rounds)
        if options.only in (None, "overhead"):
            overhead(options.model, 224, 200)
            for side in 224, 32:
                overhead(small_model(Path(folder), side), side, 5000)
        if options.only in (None, "load"):
            idle_connections(small_model(Path(folder), 32))
            endurance(small_model(Path(folder), 32))
            overload(options.model, photos)


if __name__ == "__main__":
    main()
