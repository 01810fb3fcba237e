"""Runs the commands of the README and the getting-started page, on small stand-in files."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper
from pages import ROOT, blocks, commands, prose
from small_models import save_onnx
from training_sets import write_pictures

import lamina

PAGES = ["README.md", "docs/getting-started.md"]

# These would recurse or take minutes, so each is run by the script beside it.
SET_UP = {
    "scripts/test": ".ci/run",
    "scripts/run profile zoo:googlenet": "scripts/check-packages",
    "scripts/package": "scripts/check-packages",
    "pip install .": "scripts/check-packages",
    "pip install git+$REPOSITORY": "scripts/check-packages",
    "pip install dist/lamina-*.whl": "scripts/check-packages",
    "sudo apt install ./dist/lamina_*.deb": "scripts/check-packages",
}

# The commands that serve until they are stopped, and the port at which a page expects each.
SERVERS = {"serve": 8080, "hub": 8090}
ADDRESS = re.compile(r"(?:127\.0\.0\.1|localhost):(\d+)")


def write_classifier(path):
    def weights(name, *shape):
        values = np.random.default_rng(0).normal(0, 0.3, shape).astype(np.float32)
        return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(values))

    nodes = [
        weights("filters", 8, 3, 3, 3),
        weights("classes", 8, 6),
        helper.make_node("Conv", ["input", "filters"], ["conv"], strides=[8, 8]),
        helper.make_node("Relu", ["conv"], ["relu"]),
        helper.make_node("GlobalAveragePool", ["relu"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        helper.make_node("Gemm", ["features", "classes"], ["scores"]),
    ]
    save_onnx(path, nodes, {"input": ["n", 3, 224, 224]}, ["scores"])


def write_frozen_graph(path):
    from tensorflow_reference import SHAPE, conv, save, trace

    save(trace(conv, SHAPE), path)


@pytest.fixture
def folder(tmp_path):
    write_classifier(tmp_path / "model.onnx")
    (tmp_path / "labels.txt").write_text("ant\nbee\ncat\ndog\neel\nfox\n")
    write_pictures(tmp_path / "pictures", count=4)
    shutil.copy(tmp_path / "pictures/blue/0.png", tmp_path / "photo.jpg")
    (tmp_path / "deploy.prototxt").write_text(
        "input: 'data' input_shape { dim: [1, 3, 8, 8] }\n"
        "layer { name: 'relu' type: 'ReLU' bottom: 'data' top: 'relu' }\n"
    )
    (tmp_path / ".curlrc").write_text("fail\nnoproxy = *\n")
    return tmp_path


class Shell(contextlib.ExitStack):
    """Runs a page's commands in turn. Its servers get free ports, and last as long as it does."""

    def __init__(self, folder, command):
        super().__init__()
        self.ports = {}
        environment = os.environ | {
            "PATH": f"{command.parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(Path(lamina.__file__).parents[1]),
            "CURL_HOME": str(folder),
        }
        self.options = {
            "cwd": folder,
            "env": environment,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "errors": "replace",
        }

    def call(self, *arguments):
        done = subprocess.run(arguments, timeout=600, **self.options)
        assert done.returncode == 0, f"{arguments[-1]}\n{done.stdout}"

    def run(self, line):
        if server := re.match(rf"lamina ({'|'.join(SERVERS)})\b", line):
            self.ports[SERVERS[server[1]]] = self.serve(line.removesuffix("&"))
        else:
            line = ADDRESS.sub(lambda address: f"127.0.0.1:{self.ports[int(address[1])]}", line)
            self.call("bash", "-eo", "pipefail", "-c", line)

    def serve(self, line):
        arguments = ["bash", "-c", f"exec {line} --port 0"]
        server = self.enter_context(subprocess.Popen(arguments, **self.options))
        self.callback(server.terminate)
        said = ""
        while not (address := ADDRESS.search(said)):
            more = server.stdout.readline()
            assert more, f"{line}\n{said}"
            said += more
        return address[1]


def run_page(page, folder, command):
    with Shell(folder, command) as shell:
        for language, code in blocks(page):
            if language == "python":
                shell.call(sys.executable, "-c", code)
            for line in commands(code) if language == "sh" else []:
                if line not in SET_UP:
                    shell.run(line)


def test_the_readme(folder, command):
    write_frozen_graph(folder / "frozen.pb")
    lamina.load(folder / "model.onnx", threads=1).profile(runs=3).save(folder / "before.json")
    shutil.copy(folder / "before.json", folder / "after.json")
    run_page("README.md", folder, command)
    assert (folder / "report.html").exists()


def test_getting_started(folder, command):
    run_page("docs/getting-started.md", folder, command)
    assert (folder / "profile.html").exists()


@pytest.mark.parametrize("page", PAGES)
def test_no_code_escapes(page):
    assert {language for language, _ in blocks(page)} <= {"sh", "python", "text"}
    assert not re.search(r"\n\n {4}.*", prose(page)), "fence this code"


def test_a_script_runs_each_command_that_sets_up():
    shown = {line for page in PAGES for _, code in blocks(page) for line in commands(code)}
    for line, script in SET_UP.items():
        assert line in shown
        assert line.removeprefix("sudo ") in (ROOT / script).read_text()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
                slugs = [
                    re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
                ]
                assert anchor in slugs, f"{page.name}: {file}#{anchor}"
