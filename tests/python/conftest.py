"""Tests the module and the command in build/, or in the folder that LAMINA_BUILD names."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from servers import ModelServer

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LAMINA_BUILD", ROOT / "build")).resolve()
sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture(scope="session")
def command():
    """The path of the `lamina` program, unless LAMINA_COMMAND names another."""
    return Path(os.environ.get("LAMINA_COMMAND", BUILD / "bin" / "lamina"))


@pytest.fixture(scope="session")
def cli(command):
    """Runs `lamina` with the given arguments, checks its exit status and returns the process."""

    def run(*arguments, status=0, **options):
        done = subprocess.run(
            [command, *map(str, arguments)], capture_output=True, encoding="utf-8", **options
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def shared_data():
    """Other people's models and pictures, which lie beside the checkout when they are there."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def root(tmp_path):
    """A server's root. Its parent is for what lies outside."""
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def serve(command, root):
    """Starts servers. Those that the test does not stop must end cleanly and say nothing."""
    servers = []

    def start(*arguments, **options):
        arguments = (*arguments, "--root", root, "--threads", 1)
        servers.append(ModelServer(command, *arguments, stderr=subprocess.PIPE, **options))
        return servers[-1]

    yield start
    running = [server for server in servers if server.process.returncode is None]
    assert [(server.stop(), server.process.returncode) for server in running] == [("", 0)] * len(
        running
    )
