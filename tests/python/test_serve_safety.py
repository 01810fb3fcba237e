"""What a server refuses by default."""

import json
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from serving import COLOURS, DeepDetect, colour_repository, fault, png
from small_models import colour_classifier


@pytest.fixture
def outside(tmp_path):
    folder = colour_repository(tmp_path / "root-outside")
    (folder / "red.png").write_bytes(png(COLOURS["red"]))
    return folder


def create(dd, name, status=201, **model):
    return dd.put_service(
        name, {"repository": name, **model}, "caffe", ml={"nclasses": 3}, status=status
    )


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_other_addresses_need_a_token(cli):
    assert "LAMINA_TOKEN" in cli("serve", "--host", "0.0.0.0", "--port", 0, status=2).stderr
    assert "LAMINA_TOKEN" in cli("serve", "--allow-host", "models.example", status=2).stderr


def test_a_token_guards_all_but_the_page_and_health(cli, serve, tmp_path):
    server = serve(colour_classifier(tmp_path), "--preprocess", "unit", "--token", "secret")
    assert "secret" not in server.process.stdout.readline()
    for path in "/", "/web/server.js", "/v2/health/live", "/v2/health/ready":
        assert server.ask(path)[0] == 200
    for path in "/info", "/metrics", "/v2/models/colours", "/services/colours/profile":
        assert server.ask(path)[0] == server.ask(path, Authorization="Bearer wrong")[0] == 401
    picture = "/services/colours/predict", "POST", png(COLOURS["red"])
    assert server.ask(*picture)[0] == 401
    assert server.ask(*picture, Authorization="Bearer secret")[0] == 200
    url = f"{server.url}/services/colours/profile"
    assert "401" in cli("show", url, status=2).stderr
    assert "queue" in cli("show", url, "--token", "secret", "--all").stdout


def test_show_keeps_the_token_from_a_server_that_does_not_ask(cli):
    tokens = []

    class Public(BaseHTTPRequestHandler):
        def do_GET(self):
            tokens.append(self.headers["Authorization"])
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Public) as site:
        threading.Thread(target=site.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}/caffe.log"
        assert "as a file" in cli("show", url + "#2", status=2).stderr
        assert "404" in cli("show", url, "--token", "secret", status=2).stderr
    assert tokens == [None]


def test_other_sites_are_refused(serve):
    server = serve()
    assert server.ask("/info", Origin=server.url)[0] == 200
    assert server.ask("/predict", "POST", b"{}", Origin="http://other.example")[0] == 403
    assert server.ask("/info", Host="other.example")[0] == 403


def test_no_path_leads_out_of_the_root(serve, root, outside):
    colour_repository(root / "inside")
    (root / "link").symlink_to(outside)
    (root / "red.png").symlink_to(outside / "red.png")
    (root / "folder").mkdir()
    (root / "folder/red.png").symlink_to(outside / "red.png")
    dd = DeepDetect(serve())
    create(dd, "inside")
    for start in (
        str(outside),
        "../root-outside",
        "link",
        "absent/../link",
        "inside/../../root-outside",
    ):
        assert "root" in fault(create(dd, "a", 400, repository=start))[1]
        assert (
            "root"
            in fault(create(dd, "a", 400, repository=f"{start}/new", create_repository=True))[1]
        )
        assert (
            "root"
            in fault(create(dd, "a", 400, repository="inside", corresp=f"{start}/corresp.txt"))[1]
        )
        there, absent = (
            fault(dd.post_predict("inside", [f"{start}/{name}"], status=400))[1]
            for name in ("red.png", "not.png")
        )
        assert there.rpartition("'")[2] == absent.rpartition("'")[2]
    for item in "red.png", "folder", f"file://{outside}/red.png":
        assert "root" in fault(dd.post_predict("inside", [item], status=400))[1]
    assert not (outside / "new").exists()


def test_no_file_leads_out_of_the_root(serve, root, outside):
    dd = DeepDetect(serve())
    colour_repository(root / "mean", f"transform_param {{ mean_file: '{outside}/corresp.txt' }}")
    assert "root" in fault(create(dd, "mean", 400))[1]
    (colour_repository(root / "written") / "config.json").symlink_to(outside / "new.json")
    assert "root" in fault(create(dd, "written", 400))[1]
    assert not (outside / "new.json").exists()


def test_a_model_from_the_command_line_may_lie_outside(serve, outside):
    server = serve(
        f"c={outside}/deploy.prototxt",
        "--weights",
        outside / "colours.caffemodel",
        "--preprocess",
        "raw",
    )
    answer = server.call("POST", "/services/c/predict?extract_layer=pool", png((1, 2, 3)))
    assert answer["body"]["predictions"][0]["vals"] == [1, 2, 3]
    assert "no repository" in fault(DeepDetect(server).delete_service("c", "full", 400))[1]


def test_clear_removes_files_only_inside_the_repository(serve, root, outside):
    folder = colour_repository(root / "a")
    kept = colour_repository(root / "kept")
    (folder / "link").symlink_to(kept)
    dd = DeepDetect(serve())
    create(dd, "a")
    (folder / "away").symlink_to(outside)
    colour_repository(folder / "nested")
    create(dd, "nested", repository="a/nested")
    assert "'nested' uses" in fault(dd.delete_service("a", "full", 400))[1]
    assert "expected" in fault(dd.delete_service("a", "ful", 400))[1]
    dd.delete_service("nested", "dir")
    assert not (folder / "nested").exists()
    dd.delete_service("a", "full")
    assert names(folder) == [] and len(names(kept)) == 3 and len(names(outside)) == 4

    files = {"def": "kept/deploy.prototxt", "weights": "kept/colours.caffemodel"}
    create(dd, "top", repository="a/..", **files)
    for clear in "lib", "full", "dir":
        assert "the server's root" in fault(dd.delete_service("top", clear, 400))[1]
    create(dd, "kept")
    assert "'top' uses" in fault(dd.delete_service("kept", "lib", 400))[1]
    assert len(names(kept)) == 4


@pytest.fixture
def site():
    """Serves a red picture at /red, and redirects to it from anywhere else."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.visits.append(self.path)
            self.send_response(200 if self.path == "/red" else 302)
            self.send_header("Location", "/red")
            self.end_headers()
            self.wfile.write(png(COLOURS["red"]))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.visits = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_only_allowed_hosts_are_fetched_from(serve, root, site):
    colour_repository(root / "c")
    place = f"127.0.0.1:{site.server_port}"
    closed, allowed = DeepDetect(serve()), DeepDetect(serve("--allow-fetch", place))
    create(closed, "c")
    create(allowed, "c")
    assert (
        "--allow-fetch" in fault(closed.post_predict("c", [f"http://{place}/red"], status=400))[1]
    )
    for url in f"http://localhost:{site.server_port}/red", f"http://{place}@{place}/red":
        assert "--allow-fetch" in fault(allowed.post_predict("c", [url], status=400))[1]
    assert site.visits == []
    assert allowed.predictions("c", [f"http://{place}/red"])[0]["classes"][0]["cat"] == "deep red"
    assert "302" in fault(allowed.post_predict("c", [f"http://{place}/moved"], status=400))[1]
    assert site.visits == ["/red", "/moved"]


def test_bodies_and_pixels_are_limited(serve, tmp_path):
    server = serve(colour_classifier(tmp_path), "--preprocess", "unit")
    path = "/services/colours/predict"
    status, answer = server.ask(path, "POST", None, **{"Content-Length": str(65 << 20)})
    assert (status, json.loads(answer)["status"]["code"]) == (413, 413)
    small = png(COLOURS["red"])
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + small[24:29]
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    assert "9000x9000" in fault(server.call("POST", path, huge, 400))[1]
    assert (
        b"--data-binary"
        in server.ask(path, "POST", small, **{"Content-Type": "multipart/form-data"})[1]
    )
