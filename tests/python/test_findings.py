"""`lamina run` on detectors, segmenters and enlargers."""

import json

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
Image = pytest.importorskip("PIL.Image")
small_models = pytest.importorskip("small_models")
node = onnx.helper.make_node

GREY = 100


@pytest.fixture
def picture(tmp_path):
    """80 wide and 40 high, for models that take 20x20."""
    Image.new("RGB", (80, 40), (GREY,) * 3).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


@pytest.fixture
def giving(tmp_path):
    def model(values, dtype=np.float32):
        value = onnx.numpy_helper.from_array(np.asarray(values, dtype))
        nodes = [node("Constant", [], ["y"], value=value)]
        return small_models.save_onnx(tmp_path / "m.onnx", nodes, {"x": [1, 3, 20, 20]}, ["y"])

    return model


@pytest.fixture
def run(cli, picture):
    def run(model, *options, preset="unit"):
        done = cli("run", model, picture, "--preprocess", preset, "--json", *options)
        return json.loads(done.stdout)["results"][0]["outputs"][0]

    return run


def rows(output):
    names = ("index", "score", "left", "top", "right", "bottom")
    return [[round(box[name], 3) for name in names] for box in output["boxes"]]


SSD = [[[[0, 1, 0.125, 0, 0, 0.25, 0.5], [0, 2, 0.75, 0.5, 0.25, 1.5, 0.75]]]]


def test_boxes_are_in_the_pictures_pixels(run, giving):
    assert rows(run(giving(SSD))) == [[2, 0.75, 40, 10, 120, 30], [1, 0.125, 0, 0, 20, 20]]
    cropped = run(giving(SSD), "--resize", 20, "--crop", 20, "--min-score", 0.5)
    assert rows(cropped) == [[2, 0.75, 40, 10, 80, 30]]
    assert run(giving([[[[0] + [-1] * 6]]]))["boxes"] == []
    assert "boxes" not in run(giving(SSD), "--decode", "none")
    assert "boxes" not in run(giving(np.full((1, 1, 7, 7), 0.5)))


def test_boxes_are_printed_and_drawn(cli, giving, picture, tmp_path):
    labels = tmp_path / "labels.txt"
    labels.write_text("background\ncat\ndog\n")
    options = ["--preprocess", "unit", "--labels", labels, "--save", tmp_path / "out"]
    text = cli("run", giving(SSD), picture, *options).stdout
    assert "2 boxes" in text
    assert "0.7500  (40.0, 10.0) to (120.0, 30.0)  class 2: dog" in text
    marked = (np.asarray(Image.open(tmp_path / "out/y.png")) != GREY).any(axis=2)
    expected = np.zeros((40, 80), bool)
    expected[10:30, 40:] = expected[:20, :20] = True
    expected[12:28, 42:78] = expected[2:18, 2:18] = False
    assert np.array_equal(marked[22:], expected[22:])  # below the captions
    assert np.array_equal(marked[12:, :30], expected[12:, :30])
    assert marked[expected].all()

    labels.write_text("cat\ndog\n")
    assert "class 2 was found" in cli("run", giving(SSD), picture, *options, status=2).stderr


def test_captions_show_the_label_or_else_the_number(run, giving, tmp_path):
    def drawn(*names):
        (tmp_path / "labels.txt").write_text("\n".join(names), encoding="utf-8")
        options = ["--labels", tmp_path / "labels.txt"] if names else []
        model = giving([[[[0, 0, 0.75, 0, 0.5, 1, 1]]]])
        return np.asarray(Image.open(run(model, "--save", tmp_path, *options)["picture_file"]))

    assert len(np.unique(drawn()[8:20, :20].reshape(-1, 3), axis=0)) == 2  # strip and ink
    assert (drawn()[:8] == GREY).all()
    assert not np.array_equal(drawn("cat"), drawn("dog"))
    assert np.array_equal(drawn("猫"), drawn())
    assert (drawn("#" * 1000)[8:20] != GREY).any(axis=2).all()


def test_ultraface_boxes(cli, picture, tmp_path):
    def boxes(kind, row, values, count=47):
        places, scores = np.zeros((1, count, 4), np.float32), np.zeros((1, count, 2), np.float32)
        places[0, row], scores[0, row, 1] = values, 0.75
        nodes = [
            node("Constant", [], [name], value=onnx.numpy_helper.from_array(array))
            for name, array in (("y", places), ("z", scores))
        ]
        model = small_models.save_onnx(
            tmp_path / "m.onnx", nodes, {"x": [1, 3, 20, 20]}, ["y", "z"]
        )
        options = ["--preprocess", "unit", "--json", "--decode", kind]
        done = cli("run", model, picture, *options, status=0 if count == 40 else 2)
        return (
            done.stderr
            if count != 40
            else rows(json.loads(done.stdout)["results"][0]["outputs"][0])
        )

    assert boxes("ultraface", 3, [0.25, 0.5, 0.5, 1], 40) == [[1, 0.75, 20, 20, 40, 40]]
    # Row 12 is the prior of 10 pixels in the central one of 3x3 cells.
    assert boxes("ultraface-raw", 12, [1, 0, 0, 5 * np.log(2)], 40) == [[1, 0.75, 24, 0, 64, 40]]
    assert "UltraFace has 40 for an input of 20x20" in boxes("ultraface-raw", 0, 0)


def test_ultraface_finds_a_face(cli, shared_data):
    model = shared_data / "caffe/trained/ultraface/slim-320.prototxt"
    options = ["--preprocess", "raw", "--mean", 127, "--std", 128, "--decode", "ultraface-raw"]
    done = cli("run", model, shared_data / "images/grace_hopper.jpg", *options, "--json")
    outputs = {
        output["name"]: output for output in json.loads(done.stdout)["results"][0]["outputs"]
    }
    [face] = rows(outputs["boxes"])
    np.testing.assert_allclose(face[2:], [170, 110, 355, 335], atol=25)


def test_wild_boxes_are_drawn_safely(run, giving, tmp_path):
    corners = np.random.default_rng(1).choice([np.nan, np.inf, -1e30, 1e30, 0.5, 0.51], (200, 4))
    boxes = np.hstack([np.tile([0, 1], (200, 1)), corners[:, :1], corners])
    output = run(giving(boxes[None, None]), "--save", tmp_path / "out")
    assert Image.open(output["picture_file"]).size == (80, 40)


def test_yolo_heads_are_decoded_and_suppressed(run, giving):
    head = np.array(
        [
            [10, 10, 8, 4, 0.75, 0.1],
            [11, 10, 8, 4, 0.7, 0.1],  # overlaps a better box of its class
            [11, 10, 8, 4, 0.1, 0.625],
            [2, 2, 2, 2, 0.1, 0.2],
        ]
    )
    expected = [[0, 0.75, 24, 16, 56, 24], [1, 0.625, 28, 16, 60, 24]]
    assert rows(run(giving(head.T[None]), "--decode", "yolov8")) == expected
    with_objectness = np.insert(head * [1, 1, 1, 1, 2, 2], 4, 0.5, axis=1)
    assert rows(run(giving(with_objectness[None]), "--decode", "yolov5")) == expected
    corners = [[[6, 8, 14, 12, 0.75, 0], [0, 0, 0, 0, 0, 0]]]
    assert rows(run(giving(corners), "--decode", "corners")) == expected[:1]


def test_a_decoding_that_does_not_fit_is_refused(cli, giving, picture):
    done = cli("run", giving(SSD), picture, "--preprocess", "unit", "--decode", "corners", status=2)
    assert "needs an output of 1xBOXESx6; 'y' is 1x1x2x7" in done.stderr


CORNER = np.zeros((20, 20))
CORNER[:10, :10] = 1


@pytest.mark.parametrize(
    ("values", "dtype", "options"),
    [
        ([[1 - CORNER, CORNER]], np.float32, []),
        ([CORNER], np.int64, []),
        ([[0.2 + CORNER / 2]], np.float32, []),
        ([[3.3 * CORNER - 3]], np.float32, []),
        ([[[[0, 1], [1, 1]], [[2, 0], [0, 0]]]], np.float32, ["--decode", "mask"]),
    ],
)
def test_masks(run, giving, tmp_path, values, dtype, options):
    output = run(giving(values, dtype), "--save", tmp_path / "out", *options)
    assert output["mask"] == [{"index": 0, "share": 0.75}, {"index": 1, "share": 0.25}]
    marked = (np.asarray(Image.open(output["picture_file"])) != GREY).any(axis=2)
    assert np.array_equal(marked, CORNER.repeat(2, 0).repeat(4, 1))


@pytest.mark.parametrize("preset", ["unit", "caffe", "raw"])
def test_an_enlarged_picture_gets_its_colours_back(run, picture, tmp_path, preset):
    pixels = np.random.default_rng(1).integers(256, size=(5, 6, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(picture)
    nodes = [
        node("Constant", [], ["scales"], value_floats=[1.0, 1.0, 2.0, 2.0]),
        node("Resize", ["x", "", "scales"], ["picture"]),
    ]
    model = small_models.save_onnx(tmp_path / "m.onnx", nodes, {"x": [1, 3, "h", "w"]}, ["picture"])
    output = run(model, "--save", tmp_path, preset=preset)
    assert np.array_equal(Image.open(output["picture_file"]), pixels.repeat(2, 0).repeat(2, 1))
    assert np.array_equal(Image.open(picture), pixels)  # its name was the output's first choice
