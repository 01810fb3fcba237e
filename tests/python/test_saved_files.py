"""Files as people save them give the results of clean ones, and the wrong file gets advice."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import synthetic
from records import record
from small_models import colour_classifier
from training_sets import body, data_layer, write_pictures, write_solver

import lamina

SAVED = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "loose": lambda text: "\n" + text.replace("\n", " \t\n\n\t") + "\n \n",
}
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
GRAPH = """# größer
node { name: "x" op: "Placeholder"
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "shape" value { shape { dim { size: 2 } } } } }
node { name: "y" op: "LeakyRelu" input: "x" attr { key: "alpha" value { f: 0.25 } } }
"""
CONFIG = {"size": 8, "resample": 2, "rescale_factor": 0.004, "image_mean": 0.5, "image_std": 0.25}


@pytest.fixture(scope="module")
def decimal_comma(tmp_path_factory):
    """The environment of a German locale."""
    folder = tmp_path_factory.mktemp("locales")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8"], check=True)
    return os.environ | {"LOCPATH": str(folder), "LC_ALL": "de_DE.UTF-8"}


def write_text_files(folder):
    listing = write_pictures(folder / "pictures", count=2)
    network = "# größer\n" + data_layer(listing, "TRAIN", 4) + body().replace("side", "côté")
    settings = "# größer\nbase_lr: 0.01\nlr_policy: 'fixed'\nmax_iter: 2\n"
    write_solver(folder, network, settings)
    colour_classifier(folder)
    texts = {
        "graph.pbtxt": GRAPH,
        "labels.txt": "rosé\n緑\nblue, pale\n",
        "preprocessor_config.json": json.dumps(CONFIG, indent=1),
        "record.json": json.dumps(record(model="réseau"), indent=1, ensure_ascii=False),
    }
    texts |= {
        f"{tool}.log": log(4).replace("conv1", "côté") for tool, log in synthetic.LOGS.items()
    }
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")
    return [path for path in folder.iterdir() if path.is_file() and path.suffix != ".onnx"]


def read_everything(cli, folder, **options):
    def answer(*arguments):
        return json.loads(cli(*arguments, "--json", **options).stdout)

    picture = folder / "pictures/grün/0.png"
    run = answer("run", folder / "colours.onnx", picture, "--labels", folder / "labels.txt")
    return {
        "loss": answer("train", folder / "solver.prototxt", "--overwrite")["loss"],
        "caffe": answer("inspect", folder / "model_iter_2.prototxt")["layers"],
        "tensorflow": answer("inspect", folder / "graph.pbtxt")["layers"],
        "classes": run["results"][0]["outputs"],
        **{
            log.name: answer("show", log) for log in [*folder.glob("*.log"), folder / "record.json"]
        },
    }


@pytest.mark.parametrize("saved", SAVED)
def test_text_files_give_the_results_of_clean_ones(cli, tmp_path, decimal_comma, saved):
    write_text_files(tmp_path / "clean")
    expected = read_everything(cli, tmp_path / "clean")
    assert expected["classes"][0]["top"][0]["label"] == "緑"
    folder = tmp_path / "Mes modèles (2)"
    for path in write_text_files(folder):
        path.write_bytes(SAVED[saved](path.read_text("utf-8")).encode())
    assert read_everything(cli, folder, env=decimal_comma) == expected


def test_python_reads_and_writes_decimal_points_in_any_locale(tmp_path, decimal_comma):
    (tmp_path / "graph.pbtxt").write_text(GRAPH, "utf-8")
    (tmp_path / "net.prototxt").write_text(
        "input: 'x' input_shape { dim: 2 } "
        "layer { name: 'y' type: 'ReLU' bottom: 'x' top: 'y' relu_param { negative_slope: 0.25 } }"
    )
    program = """import locale, numpy, lamina
locale.setlocale(locale.LC_ALL, "")
assert locale.localeconv()["decimal_point"] == ","
for name in ["graph.pbtxt", "net.prototxt"]:
    model = lamina.load(name)
    assert model.run({"x": numpy.float32([-2, 3])})["y"].tolist() == [-0.5, 3]
profile = model.profile(runs=2)
assert profile.to_dict()["total"]["time_ms"] % 1 > 0
for ending in ["json", "csv", "md"]:
    profile.save(f"profile.{ending}")
print(profile)"""
    environment = decimal_comma | {"PYTHONPATH": str(Path(lamina.__file__).parents[1])}
    table = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, encoding="utf-8"
    )
    for text in (table, (tmp_path / "profile.md").read_text("utf-8")):
        assert re.search(r"\d\.\d", text) and not re.search(r"\d,\d", text)
    saved = json.loads((tmp_path / "profile.json").read_text("utf-8"))
    header, row = (tmp_path / "profile.csv").read_text("utf-8").splitlines()
    assert str(saved["layers"][0]["time_ms"]) in row.split(",") and "time_ms" in header


def test_a_definition_from_a_web_page_names_its_fault(cli, tmp_path):
    path = tmp_path / "net.prototxt"
    for line in ["\u00a0input: 'x'", "input: \u201cx\u201d"]:
        path.write_text(f"name: 'a'\n{line}\n", "utf-8")
        assert "line 2: a character outside quotes" in cli("inspect", path, status=2).stderr


def test_a_record_of_millions_of_values_opens(cli, tmp_path):
    large = record()
    large["later_field"] = ["ten letters"] * 2_100_000
    path = tmp_path / "record.json"
    path.write_text(json.dumps(large))
    assert "conv2" in cli("show", path).stdout
    large["later_field"] = [0] * 2_100_000
    path.write_text(json.dumps(large))
    assert "at most 2000000 values" in cli("show", path, status=2).stderr


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    """A folder of files that are not what they are given as."""
    folder = tmp_path_factory.mktemp("wrong")
    write_pictures(folder / "pictures", count=2)
    synthetic.write_caffe(synthetic.Network(synthetic.chain, 5), folder / "net")
    for name in ["model.pt", "model.pth", "model.keras", "saved.onnx"]:
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("data", "")
    (folder / "export/variables").mkdir(parents=True)
    for name, content in {
        "export/saved_model.pb": synthetic.field(1, 1) + synthetic.field(2, b"\n\0"),
        "model.h5": b"\x89HDF\r\n\x1a\n\0\0",
        "net.caffemodel.h5": b"\x89HDF\r\n\x1a\n\0\0",
        "model.tflite": b"\x1c\0\0\0TFL3",
        "page.prototxt": b"\n\n<!DOCTYPE html>\n<html>",
        **{f"lfs.{end}": POINTER for end in ["onnx", "pb", "prototxt", "caffemodel", "pt", "txt"]},
    }.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize(
    ("model", "weights", "advice"),
    [
        ("lfs.onnx", None, "lfs.onnx is a Git LFS pointer.*git lfs pull"),
        ("lfs.pb", None, "lfs.pb is a Git LFS pointer"),
        ("lfs.pt", None, "lfs.pt is a Git LFS pointer"),
        ("lfs.prototxt", None, "lfs.prototxt is a Git LFS pointer"),
        ("net.prototxt", "lfs.caffemodel", "lfs.caffemodel is a Git LFS pointer"),
        ("net.caffemodel", "net.prototxt", "swapped: give net.prototxt as the model"),
        ("export", None, "export is a TensorFlow SavedModel: freeze it"),
        ("model.pt", None, "model.pt is a PyTorch model.*torch.onnx.export"),
        ("net.prototxt", "model.pth", "model.pth is a PyTorch model"),
        ("model.h5", None, "model.h5 is a Keras model.*model.export"),
        ("model.keras", None, "model.keras is a Keras model"),
        ("net.prototxt", "net.caffemodel.h5", "HDF5 file: save it as a .caffemodel"),
        ("model.tflite", None, "model.tflite is a TensorFlow Lite model.*tf2onnx"),
        ("saved.onnx", None, "saved.onnx is a ZIP archive"),
        ("page.prototxt", None, "page.prototxt is a web page: download the raw file"),
        ("pictures", None, "pictures is a folder"),
    ],
)
def test_the_wrong_file_gets_advice_everywhere(cli, wrong, monkeypatch, model, weights, advice):
    monkeypatch.chdir(wrong)
    given = [model, *(["--weights", weights] if weights else [])]
    for command, *rest in [
        ["inspect"],
        ["profile"],
        ["run", "pictures/blue/0.png"],
        ["optimize", "-o", "out.onnx"],
        ["train"],
        ["train", "--data", "pictures"],
    ]:
        assert re.search(advice, cli(command, *given, *rest, status=2).stderr), command
    with pytest.raises(lamina.Error, match=advice):
        lamina.load(model, weights)


def test_other_mistaken_files_get_advice(cli, wrong, tmp_path):
    def refusal(*arguments):
        return cli(*arguments, status=2, cwd=wrong).stderr

    assert "must be frozen" in refusal("inspect", "export/saved_model.pb")
    assert "with --weights" in refusal("profile", "net.prototxt", "net.caffemodel")
    assert "with --weights" in refusal("profile", "net.caffemodel", "net.prototxt")
    run = ["run", "net.prototxt", "--preprocess", "unit"]
    assert "Git LFS pointer" in refusal(*run, "pictures/blue/0.png", "--labels", "lfs.txt")
    assert "Git LFS pointer" in refusal(*run, "lfs.txt")
    assert "Git LFS pointer" in refusal("show", "lfs.txt")
    definition = shutil.copy(wrong / "net.prototxt", tmp_path / "net.pt")
    assert "Rename a Caffe definition" in refusal("inspect", definition)
