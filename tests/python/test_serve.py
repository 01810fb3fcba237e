"""`lamina serve`: its greeting, batching, load, profiles and end."""

import copy
import json
import re
import resource
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from serving import (
    COLOURS,
    DeepDetect,
    colour_repository,
    constant,
    convolutions,
    encoded,
    infer,
    png,
    tensor_request,
)
from small_models import colour_classifier, difference, identity, save_onnx

import lamina


def metric(server, series):
    return float(
        re.search(rf"^{re.escape(series)} (.*)$", server.ask("/metrics")[1].decode(), re.M)[1]
    )


def batched(server, name):
    return metric(server, f'lamina_inputs_total{{service="{name}",run="batched"}}')


@pytest.mark.parametrize("options", [["--preprocess", "unit"], []])
def test_the_printed_curl_line_works(serve, tmp_path, options):
    (tmp_path / "labels.txt").write_text("\n".join(COLOURS))
    (tmp_path / "picture.jpg").write_bytes(png(COLOURS["green"]))
    model = colour_classifier(tmp_path)
    server = serve(
        f"it's mine={model}",
        "--labels",
        "labels.txt",
        "--outputs",
        "logits",
        *options,
        cwd=tmp_path,
    )
    line = server.process.stdout.readline()
    answer = subprocess.run(
        line, shell=True, cwd=tmp_path, capture_output=True, check=True, env={"PATH": "/usr/bin"}
    )
    classes = json.loads(answer.stdout)["body"]["predictions"][0]["classes"]
    assert classes[0]["cat"] == "green"
    assert sum(entry["prob"] for entry in classes) == pytest.approx(1)


def test_what_cannot_be_served_is_refused_at_the_start(cli, tmp_path):
    model = difference(tmp_path)
    for arguments, words in [
        (["zoo:googlenet"], "no trained weights"),
        ([model, model], "NAME=FILE"),
        ([model, "--preprocess", "unit"], "not one picture"),
        (["--labels", model], "one model"),
        (["--root", tmp_path / "absent"], "not a folder"),
    ]:
        assert words in cli("serve", *arguments, "--port", 0, status=2).stderr


def test_a_model_with_a_built_in_batch_takes_one_picture(serve, tmp_path):
    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["pooled"]),
        constant("shape", [4, 3], np.int64),
        helper.make_node("Reshape", ["pooled", "shape"], ["y"]),
    ]
    server = serve(
        save_onnx(tmp_path / "m.onnx", nodes, {"x": [4, 3, 8, 8]}, ["y"]), "--preprocess", "unit"
    )
    answer = server.call("POST", "/services/m/predict", png(COLOURS["blue"]))
    assert answer["body"]["predictions"][0]["classes"][0]["cat"] == "2"


def test_each_of_64_clients_gets_its_own_answer_while_services_change(serve, root, tmp_path):
    path = convolutions(tmp_path / "net.onnx", width=64, side=48)
    colour_repository(root / "colours")
    server = serve(path, "--preprocess", "unit", "--batch", 4)
    dd = DeepDetect(server)
    pictures = (
        np.random.default_rng(0)
        .integers(0, 256, (64, 3, 3, 3), np.uint8)
        .repeat(16, 1)
        .repeat(16, 2)
    )
    inputs = pictures.transpose(0, 3, 1, 2).astype(np.float32) / 255
    expected = lamina.load(path, threads=1).run({"x": inputs})["y"]
    assert (
        min(np.abs(expected[:index] - expected[index]).max(1).min() for index in range(1, 64))
        > 1e-3
    )
    done = threading.Event()

    def client(index):
        for _ in range(4):
            (found,) = dd.predictions("net", [encoded(pictures[index])], output={"best": -1})
            scores = np.exp(expected[index]) / np.exp(expected[index]).sum()
            assert {int(one["cat"]): one["prob"] for one in found["classes"]} == pytest.approx(
                dict(enumerate(scores)), rel=1e-4
            )
            np.testing.assert_allclose(
                infer(server, "net", x=inputs[[index]])[0], expected[index], atol=1e-4
            )

    def churn(name):
        rounds = 0
        while rounds == 0 or not done.is_set():
            dd.put_service(name, {"repository": "colours"}, "caffe", ml={"nclasses": 3})
            assert (
                dd.predictions(name, [encoded(COLOURS["blue"])])[0]["classes"][0]["cat"] == "blue"
            )
            dd.delete_service(name)
            rounds += 1

    with ThreadPoolExecutor(66) as pool:
        churning = [pool.submit(churn, name) for name in "ab"]
        try:
            list(pool.map(client, range(64)))
        finally:
            done.set()
        for future in churning:
            future.result()
    assert metric(server, 'lamina_requests_total{service="net",outcome="success"}') == 512


def crowd(server, name, pictures):
    """Asks until the server has had the time to plan for batches, and gives each answer."""
    data = [encoded(picture) for picture in pictures]
    for _ in range(50):
        yield DeepDetect(server).predictions(name, data, output={"best": -1})


def test_pictures_share_runs_unless_the_network_mixes_them(serve, tmp_path):
    pool = [
        helper.make_node("GlobalAveragePool", ["x"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
    ]
    mixing = [
        helper.make_node("ReduceMax", ["flat"], ["most"], axes=[0, 1]),
        helper.make_node("Div", ["flat", "most"], ["y"]),
    ]
    apart = save_onnx(tmp_path / "apart.onnx", pool, {"x": ["n", 3, 8, 8]}, ["flat"])
    mixed = save_onnx(tmp_path / "mixed.onnx", pool + mixing, {"x": ["n", 3, 8, 8]}, ["y"])
    server = serve(apart, mixed, "--preprocess", "unit", "--batch", 4)
    pictures = [(20 * index + 5, 10, 30) for index in range(11)]
    for name in "apart", "mixed":
        first, *later = crowd(server, name, pictures)
        assert all(answer == first for answer in later)
    assert batched(server, "apart") > 0
    assert batched(server, "mixed") == 0
    assert server.call("GET", "/services/apart/profile?batched=true")["settings"]["batch"] == 4


def test_a_failed_allocation_costs_one_request(serve, tmp_path, command):
    if b"__tsan_init" in command.read_bytes():
        pytest.skip("the sanitiser needs the whole address space")
    server = serve(colour_classifier(tmp_path), "--preprocess", "unit")
    path = "/services/colours/predict?best=10"
    server.call("POST", path, png(COLOURS["red"]))
    large = png(np.zeros((7000, 7000, 3), np.uint8))
    pid = server.process.pid
    size = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.prlimit(pid, resource.RLIMIT_AS)
    resource.prlimit(pid, resource.RLIMIT_AS, (size + (32 << 20), limits[1]))
    status, answer = server.ask(path, "POST", large)
    assert status == 503 and b"7000x7000" in answer
    resource.prlimit(pid, resource.RLIMIT_AS, limits)
    for index, colour in [(1, "green"), (2, "blue")]:
        classes = server.call("POST", path, png(COLOURS[colour]))["body"]["predictions"][0][
            "classes"
        ]
        assert len(classes) == 3 and classes[0]["cat"] == str(index)


@pytest.fixture
def slow(tmp_path):
    return convolutions(tmp_path / "slow.onnx", depth=6, width=128, side=96)


def start_requests(server, count):
    body, header = tensor_request(x=np.ones((1, 3, 96, 96), np.float32))
    lines = {**header, "Content-Length": len(body), "Connection": "close"}
    head = "POST /v2/models/slow/infer HTTP/1.1\r\n" + "".join(
        f"{key}: {value}\r\n" for key, value in lines.items()
    )
    clients = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(count)]
    for client in clients:
        client.sendall(f"{head}\r\n".encode() + body)
    return clients


def read_answers(clients):
    answers = [client.makefile("rb").read() for client in clients]
    for client in clients:
        client.close()
    return answers


def test_a_full_queue_answers_503_and_other_services_go_on(serve, slow, tmp_path):
    server = serve(slow, identity(tmp_path, [1]), "--queue", 3)
    clients = start_requests(server, 40)
    assert infer(server, "identity", x=np.ones(1, np.float32)) == [1]
    answers = read_answers(clients)
    shed = [answer for answer in answers if answer.startswith(b"HTTP/1.1 503")]
    assert shed and all(b"\r\nRetry-After: 1\r\n" in answer for answer in shed)
    assert sum(answer.startswith(b"HTTP/1.1 200") for answer in answers) == 40 - len(shed) >= 3
    assert metric(server, 'lamina_requests_total{service="slow",outcome="shed"}') == len(shed)


def test_sigterm_finishes_the_requests_in_flight(serve, slow):
    server = serve(slow)
    clients = start_requests(server, 8)
    server.process.terminate()
    assert all(answer.startswith(b"HTTP/1.1 200") for answer in read_answers(clients))
    assert (server.process.communicate()[1], server.process.returncode) == ("", 0)


def test_idle_and_slow_connections_hold_nobody_up(serve, tmp_path):
    server = serve(identity(tmp_path, [1]))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2048)), hard))
    others = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(1000)]
    for other in others[::2]:
        other.sendall(b"POST /predict HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n{")
    assert infer(server, "identity", x=np.ones(1, np.float32)) == [1]
    for other in others:
        other.close()


def test_labels_of_another_model_are_refused(cli, serve, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(["background", *COLOURS]))
    nodes = [helper.make_node("GlobalAveragePool", ["x"], ["y"])]
    save_onnx(tmp_path / "net.onnx", nodes, {"x": [1, 3, "height", "width"]}, ["y"])
    arguments = tmp_path / "net.onnx", "--labels", tmp_path / "labels.txt", "--preprocess"
    complaint = "4 labels, but the network has 3 classes"
    assert complaint in cli("serve", *arguments, "imagenet", "--port", 0, status=2).stderr
    of_any_size = serve(*arguments, "unit")
    assert complaint in str(
        of_any_size.call("POST", "/services/net/predict", png(COLOURS["red"]), 400)
    )


def test_the_live_profile_has_the_server_s_own_rows(cli, serve, tmp_path):
    server = serve(f'a"b\\={convolutions(tmp_path / "net.onnx")}', "--preprocess", "unit")
    path = "/services/a%22b%5C"
    server.call("GET", f"{path}/profile", None, 404)
    for _ in range(5):
        server.call("POST", f"{path}/predict", png(COLOURS["red"]))
    record = json.loads(cli("show", f"{server.url}{path}/profile", "--json").stdout)
    rows = record["layers"]
    assert [row["name"] for row in rows[:3]] == ["decode", "preprocess", "queue"]
    assert [row["index"] for row in rows] == list(range(len(rows)))
    assert sum(row["type"] == "Conv" and row["flops"] > 0 for row in rows) == 4
    assert all(row["repetitions"] == 5 and row["time_ms"] > 0 for row in rows)
    assert rows[4]["inputs"] == [3]
    assert record["total"]["max_ms"] >= sum(row["min_ms"] for row in rows)
    label = r'service="a\"b\\"'
    assert metric(server, f'lamina_request_duration_seconds_bucket{{{label},le="+Inf"}}') == 5
    assert metric(server, f'lamina_stage_seconds_total{{{label},stage="run"}}') > 0


def test_two_replicas_behind_nginx_lose_no_request_while_one_restarts(serve, tmp_path):
    nginx = shutil.which("nginx", path="/usr/sbin:/usr/bin") or pytest.skip("nginx is absent")
    model = identity(tmp_path, [1])
    replicas = [serve(model), serve(model)]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The manual's own settings, on this test's ports.
    manual = (Path(__file__).parents[2] / "docs/serving.md").read_text()
    settings = manual.partition("```nginx")[2].partition("```")[0]
    ports = iter([replicas[0].port, replicas[1].port, port])
    settings, count = re.subn(r":808\d", lambda _: f":{next(ports)}", settings)
    assert count == 3
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}}"
        f"http {{ access_log off; {folders} {settings} }}"
    )
    proxy = subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "errors"])
    front = copy.copy(replicas[0])
    front.port = port
    done = threading.Event()

    def client(number):
        while not done.is_set():
            assert infer(front, "identity", x=np.float32([number])) == [number]

    def wait_for_traffic(replica):
        while metric(replica, 'lamina_inputs_total{service="identity",run="alone"}') < 20:
            assert [future.result() for future in clients if future.done()] == []
            time.sleep(0.01)

    with ThreadPoolExecutor(8) as pool:
        try:
            while not (tmp_path / "pid").exists() and proxy.poll() is None:
                time.sleep(0.01)
            clients = [pool.submit(client, number) for number in range(8)]
            for index in 0, 1, 0:
                wait_for_traffic(replicas[index])
                assert (replicas[index].stop(), replicas[index].process.returncode) == ("", 0)
                replicas[index] = serve(model, port=replicas[index].port)
                wait_for_traffic(replicas[index])
        finally:
            done.set()
            pool.shutdown()
            proxy.terminate()
            proxy.wait()
    for future in clients:
        future.result()
