"""`cmake --install`, the .deb, and the C++ page's program. scripts/check-packages does the rest."""

import os
import re
import shutil
import subprocess

import pytest
from pages import ROOT, blocks
from small_models import colour_classifier


def output_of(*arguments, status=0, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def try_installed(prefix, folder):
    environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(folder)}
    model = colour_classifier(folder)
    said = output_of(ROOT / "packaging/try-installed", model, cwd=folder, env=environment)
    assert "/results/" in said


@pytest.fixture(scope="module")
def prefix(command, tmp_path_factory):
    """An installation that has been moved since."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", command.parents[1], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def test_the_installed_command(cli, prefix, tmp_path):
    try_installed(prefix, tmp_path)
    for file, arguments in {
        "man/man1/lamina.1": "manual",
        "bash-completion/completions/lamina": "completion bash",
        "zsh/site-functions/_lamina": "completion zsh",
        "fish/vendor_completions.d/lamina.fish": "completion fish",
    }.items():
        assert (prefix / "share" / file).read_text() == cli(*arguments.split()).stdout


def test_another_project_links_the_library(prefix, tmp_path):
    code = dict(blocks("docs/cpp.md"))
    (tmp_path / "CMakeLists.txt").write_text(code["cmake"])
    (tmp_path / "classify.cpp").write_text(code["cpp"])
    build = tmp_path / "build"
    output_of("cmake", "-GNinja", "-S", tmp_path, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", build)
    assert output_of(build / "classify", colour_classifier(tmp_path)).splitlines() == [
        "logits 1x3: class 0 has 0.5",
        "prob 1x3: class 0 has 0.333333",
    ]
    assert "absent.onnx" in output_of(build / "classify", tmp_path / "absent.onnx", status=2)


def test_the_deb(command, tmp_path):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-dev is not installed")
    quickly = os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none"}
    output_of(ROOT / "packaging/make-deb", command.parents[1], tmp_path, env=quickly)
    (deb,) = tmp_path.glob("lamina_*.deb")
    depends = output_of("dpkg-deb", "--field", deb, "Depends")
    assert all(name in depends for name in ("libprotobuf", "libhwy", "libsqlite3"))
    assert not re.search(r"-dev|opencl|clblast|mpi|libpq|cud", depends)
    assert "libpq" in output_of("dpkg-deb", "--field", deb, "Suggests")

    output_of("dpkg-deb", "--extract", deb, tmp_path / "root")
    built = {path.name for path in command.parents[1].glob("lib/liblamina_*.so")}
    assert {path.name for path in tmp_path.glob("root/usr/lib*/**/lamina/*.so")} == built
    try_installed(tmp_path / "root/usr", tmp_path)
