"""The `run` command: tensors, classes, labels and saved files."""

import json
import shutil

import numpy as np
import onnx
import pytest
from PIL import Image
from small_models import colour_classifier, difference, identity, save_onnx

COLOURS = ["red", "lime", "blue"]


def results(done):
    return json.loads(done.stdout)["results"]


def paint(path, colour):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (10, 12), colour).save(path)
    return path


@pytest.mark.parametrize(
    ("dtype", "shape", "order", "version"),
    [
        *[(dtype, (2, 3), "C", 1) for dtype in ["f2", "f8", "i1", "u1", "i2", "u2", "i4", "?"]],
        ("<f4", (), "C", 1),
        ("<f4", (5,), "C", 2),
        ("<f4", (2, 3, 4), "F", 3),
        (">f4", (3, 1, 2, 5), "F", 1),
        (">i8", (2, 3), "C", 1),
    ],
)
def test_npy_files_pass_unchanged(cli, tmp_path, dtype, shape, order, version):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype, order=order)
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, array, (version, 0))
    native = array.dtype.newbyteorder("=")
    cli("run", identity(tmp_path, shape, native), tmp_path / "x.npy", "--save", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), array.astype(native), strict=True)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:30], "truncated"),
        (lambda data: data[:7], "truncated"),
        (lambda data: b"PK" + data, "not a .npy file"),
        (lambda data: data.replace(b"NUMPY\1", b"NUMPY\4"), "version is 4"),
        (lambda data: data.replace(b"<f4", b"<c8"), "'<c8' is not supported"),
        (lambda data: data.replace(b"(2, 3)", b"(2,-3)"), "negative"),
        (lambda data: data.replace(b"(2, 3)", b"(2, x)"), "malformed"),
        (lambda data: data.replace(b"3), }" + b" " * 11, b"999999999999), }"), "truncated"),
    ],
)
def test_bad_npy_files_are_refused(cli, tmp_path, damage, cause):
    path = tmp_path / "x.npy"
    np.save(path, np.zeros((2, 3), np.float32))
    path.write_bytes(damage(path.read_bytes()))
    message = cli("run", identity(tmp_path, [2, 3]), path, status=2).stderr
    assert "x.npy" in message and cause in message


def test_tensors_find_their_inputs(cli, tmp_path):
    np.save(tmp_path / "p=1.npy", np.float32([[5, 7, 6]]))
    np.save(tmp_path / "q.npy", np.float32([[1, 1, 1]]))

    def run(*arguments, status=0):
        return cli("run", difference(tmp_path), *arguments, cwd=tmp_path, status=status)

    assert results(run("b=q.npy", "a=p=1.npy", "--json"))[0]["outputs"][0]["values"] == [4, 6, 5]
    assert run("p=1.npy", "b=q.npy").stdout == "y: float32 1x3\n  4 6 5\n"
    ranked = results(run("p=1.npy", "b=q.npy", "--top", 1, "--json"))[0]["outputs"][0]
    assert ranked["top_by_row"] == [[{"index": 1, "score": 6}]]
    assert "cannot tell which input" in run("q.npy", "q.npy", status=2).stderr
    assert "no input 'c'; it has 'a', 'b'" in run("c=q.npy", status=2).stderr
    assert "second value for input 'a'" in run("a=q.npy", "a=q.npy", status=2).stderr
    assert "'b' is missing" in run("a=q.npy", status=2).stderr


def test_saved_files_stay_in_the_folder_and_apart(cli, tmp_path):
    names = ["a/b", "a_b", "A_B", "../up", "/root", "..", "é" * 300, "é" * 301, "source"]
    folder = tmp_path / "out"
    folder.mkdir()
    source = folder / "source.npy"
    np.save(source, np.float32([1, 2]))
    model = identity(tmp_path, [2], outputs=names)
    outputs = results(cli("run", model, source, "--save", folder, "--json"))[0]["outputs"]
    files = {output["name"]: output["file"] for output in outputs}
    assert set(tmp_path.iterdir()) == {folder, model}
    assert {*files.values(), str(source)} == set(map(str, folder.iterdir()))
    assert len({file.lower() for file in [*files.values(), str(source)]}) == len(names) + 1
    assert files["a_b"] == str(folder / "a_b.npy")


@pytest.mark.parametrize("batch", ["n", 1, 4, 32])
def test_a_bad_picture_spoils_only_its_own_result(cli, tmp_path, batch):
    paths = [paint(tmp_path / f"{i}" / "same.png", COLOURS[i % 3]) for i in range(11)]
    paths[5].write_bytes(b"not a picture")
    paths[6].unlink()
    options = ["--preprocess", "unit", "--json", "--save", tmp_path / "out"]
    done = cli("run", colour_classifier(tmp_path, batch), *paths, *options, status=2)
    assert "2 of 11 pictures failed" in done.stderr
    assert len(results(done)) == 11
    for index, result in enumerate(results(done)):
        if index in (5, 6):
            assert str(paths[index]) in result["error"] and result["error"] in done.stderr
        else:
            logits = result["outputs"][0]
            assert logits["top"][0]["index"] == index % 3
            np.testing.assert_allclose(np.load(logits["file"]), np.eye(3)[[index % 3]], atol=1e-6)


def test_scores_are_called_what_they_are(cli, tmp_path):
    paint(tmp_path / "a.png", (0, 2, 1))
    (tmp_path / "labels.txt").write_text("red\ngreen\x1b[2J\nblue\n")
    options = ["--preprocess", "raw", "--top", 2, "--labels", "labels.txt"]
    assert cli("run", colour_classifier(tmp_path), "a.png", *options, cwd=tmp_path).stdout == (
        "a.png\n"
        "  logits: float32 1x3, raw scores (not probabilities)\n"
        "       2.0000  class 1: green\\x1b[2J\n"
        "       1.0000  class 2: blue\n"
        "  prob: float32 1x3, probabilities\n"
        "       0.6652  class 1: green\\x1b[2J\n"
        "       0.2447  class 2: blue\n"
    )


@pytest.fixture
def label(cli, tmp_path):
    def run(data, status=0):
        (tmp_path / "labels.txt").write_bytes(data)
        picture = paint(tmp_path / "a.png", (3, 2, 1))
        options = ["--preprocess", "raw", "--labels", tmp_path / "labels.txt", "--json"]
        return cli("run", colour_classifier(tmp_path), picture, *options, status=status)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "rosé\ngreen, pale\nn2 blue",
        "\ufeffrosé\r\ngreen, pale\r\nn2 blue\r\n\r\n",
        "\n rosé\t\n\ngreen, pale \rn2 blue\n",
        "n01440764 rosé\nn01443537\tgreen, pale\nn01484850 n2 blue\n",
    ],
)
def test_labels_as_people_save_them(label, text):
    top = results(label(text.encode()))[0]["outputs"][0]["top"]
    assert [entry["label"] for entry in top] == ["rosé", "green, pale", "n2 blue"]


def test_wrong_labels_are_refused(label):
    assert "has 4 labels" in label(b"background\nred\ngreen\nblue\n", status=2).stderr
    assert "no labels" in label(b"\n", status=2).stderr
    for encoding in ["utf-16", "latin-1"]:
        assert "not UTF-8" in label("rosé\ngreen\nblue".encode(encoding), status=2).stderr


def test_profile_fills_the_batch_with_pictures(cli, tmp_path):
    options = ["--preprocess", "unit", "--batch", 3, "--runs", 1, "--json"]
    done = cli("profile", colour_classifier(tmp_path), paint(tmp_path / "a.png", "red"), *options)
    assert json.loads(done.stdout)["layers"][-1]["shapes"] == [[3, 3]]


def test_trained_resnet50_agrees_with_pytorch_on_photographs(cli, shared_data, tmp_path):
    torch, timm, hub = map(pytest.importorskip, ["torch", "timm", "huggingface_hub"])
    name = "timm/resnet50.a1_in1k"
    try:
        shutil.copy(hub.hf_hub_download(name, "config.json"), tmp_path)
        network = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    except Exception as error:
        pytest.skip(f"cannot download {name}: {error}")
    model = tmp_path / "model.onnx"
    example = (torch.zeros(2, 3, 224, 224),)
    torch.onnx.export(network, example, model, dynamic_shapes=({0: "batch"},), verbose=False)
    paths = sorted((shared_data / "imagenet-500").glob("*.jpg"))
    done = cli("run", model, *paths, "--top", 1, "--json")
    ours = [result["outputs"][0]["top"][0]["index"] for result in results(done)]

    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    with torch.inference_mode():
        theirs = [network(transform(Image.open(p).convert("RGB"))[None]).argmax() for p in paths]
    agreed = sum(np.equal(ours, theirs))
    print(f"{agreed} of {len(paths)} top classes agree")
    assert agreed >= 499


def test_absent_external_data_is_profiled_but_not_run(cli, tmp_path):
    weights = onnx.numpy_helper.from_array(np.ones((3, 4), np.float32), "w")
    nodes = [
        onnx.helper.make_node("Relu", ["x"], ["positive"]),
        onnx.helper.make_node("Transpose", ["w"], ["turned"], name="turn"),
        onnx.helper.make_node("MatMul", ["positive", "turned"], ["y"]),
    ]
    path = save_onnx(tmp_path / "net.onnx", nodes, {"x": [1, 4]}, ["y"])
    model = onnx.load(path)
    model.graph.initializer.append(weights)
    onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
    np.save(tmp_path / "x.npy", np.ones((1, 4), np.float32))
    run = "run", path, tmp_path / "x.npy", "--json"
    assert results(cli(*run))[0]["outputs"][0]["values"] == [4, 4, 4]

    (tmp_path / "net.data").unlink()
    assert "seeded" in cli("inspect", path).stdout
    assert "seeded" in cli("profile", path, "--runs", 1).stdout
    refusal = cli(*run, status=2).stderr
    assert "layer 'turn'" in refusal
    assert "'net.data'" in refusal
    assert "no trained weights" in cli(*run, "--outputs", "positive,w", status=2).stderr
    assert results(cli(*run, "--outputs", "positive"))[0]["outputs"][0]["values"] == [1] * 4


def test_a_built_in_tensorflow_graph_asks_for_the_real_one(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((1, 224, 224, 3), np.float32))
    message = cli("run", "zoo:inception5h", tmp_path / "x.npy", status=2).stderr
    assert ".pb file" in message
    assert "--weights" not in message


def test_weights_too_large_for_memory_are_named(cli, tmp_path):
    (tmp_path / "huge.prototxt").write_text(
        'input: "data" input_shape { dim: [1, 6000, 3, 3] }'
        'layer { name: "huge" type: "Convolution" bottom: "data" top: "y"'
        "  convolution_param { num_output: 100000000 kernel_size: 3 } }"
    )
    message = cli("profile", tmp_path / "huge.prototxt", status=2).stderr
    assert "layer 'huge' (Convolution): weights of 100000000x6000x3x3" in message
