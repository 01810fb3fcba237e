"""DeepDetect's services, predictions and chains."""

import json
import os
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from onnx import helper
from serving import (
    COLOURS,
    DeepDetect,
    colour_repository,
    detector,
    encoded,
    fault,
    mean_picture,
    png,
)
from small_models import colour_classifier, save_onnx

BOXES = [(1, 0.9, 0, 0, 0.5, 1), (2, 0.6, 0.5, 0, 1.2, 1), (3, 0.2, 0.5, 0, 1.2, 1)]


@pytest.fixture
def dd(serve, root):
    """A client of a server that has the service "colours"."""
    colour_repository(root / "colours")
    for name, colour in COLOURS.items():
        (root / f"{name}.png").write_bytes(png(colour))
    client = DeepDetect(serve())
    created = client.put_service("Colours", {"repository": "colours"}, "caffe", ml={"nclasses": 3})
    assert created == {"status": {"code": 201, "msg": "Created"}}
    return client


def cats(prediction):
    return [entry["cat"] for entry in prediction["classes"]]


def features(dd, pixels, layer, **input):
    return dd.predictions("colours", [encoded(pixels)], input, {"extract_layer": layer})[0]["vals"]


def test_services_are_listed_described_and_deleted(dd, root):
    dd.post_predict("colours", ["red.png", "blue.png"])
    service = dd.get_service("COLOURS")["body"]
    assert dd.info()["head"]["services"] == [service]
    assert service["name"] == "colours" and service["repository"] == str(root / "colours")
    assert (service["mltype"], service["predict"], service["training"]) == (
        "classification",
        True,
        False,
    )
    assert service["parameters"]["mllib"] == {"nclasses": 3}
    assert (
        service["service_stats"]["predict_success"],
        service["service_stats"]["inference_count"],
    ) == (1, 2)
    assert dd.get_service("colours?labels=True")["body"]["labels"] == ["blue", "green", "deep red"]
    assert json.loads((root / "colours/config.json").read_text())["mllib"] == "caffe"
    assert dd.delete_service("colours", "index") == {"status": {"code": 200, "msg": "OK"}}
    assert fault(dd.get_service("colours", 404)) == (1002, "Service Not Found")
    assert (root / "colours/colours.caffemodel").exists()


def test_predictions_keep_the_order_of_the_request(dd, root):
    (root / "folder").mkdir()
    (root / "folder/b.png").write_bytes(png(COLOURS["blue"]))
    (root / "folder/notes.txt").touch()
    data = ["red.png", encoded(COLOURS["green"]), f"file://{root}/blue.png", "red.png", "folder"]
    answer = dd.post_predict("colours", data * 30)
    assert answer["head"]["method"] == "/predict" and answer["head"]["service"] == "colours"
    found = answer["body"]["predictions"]
    assert [one["uri"] for one in found[:5]] == ["red.png", "1", data[2], "red.png", "folder/b.png"]
    assert [cats(one) for one in found] == [
        ["deep red"],
        ["green"],
        ["blue"],
        ["deep red"],
        ["blue"],
    ] * 30


@pytest.mark.parametrize(
    ("output", "count"),
    [
        ({"best": 10}, 3),
        ({"best": -1}, 3),
        ({"best": 2}, 2),
        ({"best": 3, "confidence_threshold": 0.5}, 1),
        ({"confidence_threshold": 1}, 0),
    ],
)
def test_best_gives_no_more_classes_than_there_are(dd, output, count):
    (found,) = dd.predictions("colours", [encoded((250, 100, 10))], output=output)
    scores = np.exp([2.5, 1.0, 0.1])
    assert cats(found) == ["deep red", "green", "blue"][:count]
    assert [entry["prob"] for entry in found["classes"]] == pytest.approx(
        (scores / scores.sum())[:count]
    )
    assert [entry.get("last") for entry in found["classes"]] == ([None] * (count - 1) + [True])[
        :count
    ]


def test_features_come_before_a_relu_in_place(dd):
    red, mean = (255, 0, 0), [104, 117, 123]
    assert features(dd, red, "pool", mean=mean) == [-104, -117, 132]
    assert features(dd, red, "relu", mean=mean) == [0, 0, 132]
    assert features(dd, red, "pool", mean=mean, rgb=True) == [151, -117, -123]
    for form, expected in [
        ("binarized", [0, 0, 1]),
        ("bool_binarized", [False, False, True]),
        ("string_binarized", "001"),
    ]:
        found = dd.predictions(
            "colours", ["red.png"], {"mean": mean}, {"extract_layer": "pool"}, {form: True}
        )
        assert found == [{"uri": "red.png", "vals": expected, "last": True}]


def test_the_network_s_own_mean_still_applies(dd, root):
    colour_repository(root / "own", "transform_param { mean_value: [1, 2, 3] scale: 0.5 }")
    dd.put_service("own", {"repository": "own"}, "caffe", {"mean": [10, 10, 10]}, {"nclasses": 3})
    (found,) = dd.predictions("own", [encoded((255, 0, 0))], ml={"extract_layer": "pool"})
    assert found["vals"] == [-5.5, -6, 121]


@pytest.mark.parametrize("name", ["mean.binaryproto", "ResNet_mean.binaryproto"])
def test_the_repository_s_mean_picture_is_subtracted(dd, root, name):
    (colour_repository(root / "m") / name).write_bytes(mean_picture([1, 2, 3], 8))
    for service, model in ("own", {}), ("other", {"def": "colours/deploy.prototxt"}):
        ml = {"nclasses": 3, "extract_layer": "pool"}
        dd.put_service(service, {"repository": "m", **model}, "caffe", {"mean": [9, 9, 9]}, ml)
        assert dd.predictions(service, [encoded((255, 0, 0))])[0]["vals"] == [-1, -2, 252]


def test_caffe_takes_a_deviation_with_a_preset(dd):
    found = features(dd, (255, 0, 0), "pool", preprocess="raw", mean=127, std=128, rgb=False)
    assert found == pytest.approx([-127 / 128, -127 / 128, 1])


def test_a_request_s_numbers_replace_all_of_the_model_s_own(dd, root):
    (root / "o").mkdir()
    nodes = [helper.make_node("GlobalAveragePool", ["x"], ["y"])]
    save_onnx(root / "o/m.onnx", nodes, {"x": [1, 3, 8, 8]}, ["y"])
    own = {"input_size": [3, 8, 8], "mean": [0.5] * 3, "std": [0.25] * 3, "crop_pct": 1}
    own["interpolation"] = "bicubic"
    (root / "o/config.json").write_text(json.dumps({"pretrained_cfg": own}))
    dd.put_service("o", {"repository": "o"}, "onnx", type="unsupervised")
    for input, expected in [
        ({}, [2, -2, -2]),
        ({"mean": 55, "std": 100}, [2, -0.55, -0.55]),
        ({"scale": 2}, [510, 0, 0]),
    ]:
        (found,) = dd.predictions("o", [encoded((255, 0, 0))], input)
        assert found["vals"] == pytest.approx(expected, abs=1e-4)


def test_classes_come_from_caffe_s_last_output_by_name(dd, root):
    with (colour_repository(root / "two") / "deploy.prototxt").open("a") as file:
        file.write("layer { name: 'a' type: 'Power' bottom: 'small' top: 'a' ")
        file.write("power_param { scale: -1 } }")
    dd.put_service("two", {"repository": "two"}, "caffe", ml={"nclasses": 3})
    assert cats(dd.predictions("two", ["red.png"])[0]) == ["deep red"]


@pytest.mark.parametrize("interp", [None, "nearest", "linear", "area", "lanczos4"])
@pytest.mark.parametrize("size", [(45, 61), (9, 11)])
def test_pictures_are_stretched_as_opencv_does(dd, interp, size):
    pixels = np.random.default_rng(0).integers(70, 180, (*size, 3), np.uint8)
    settings = {"width": 20, "height": 14, "crop_width": 16, "crop_height": 10, "interp": interp}
    found = np.reshape(features(dd, pixels, "same", **settings), (3, 10, 16))
    mode = getattr(cv2, f"INTER_{(interp or 'cubic').upper()}")
    expected = cv2.resize(pixels, (20, 14), interpolation=mode)[2:12, 2:18, ::-1]
    assert np.abs(found - expected.transpose(2, 0, 1)).max() <= 1  # each pass rounds to bytes


def test_the_newest_weights_win_and_then_the_highest_iteration(dd, root):
    folder = colour_repository(root / "ties")
    good = (folder / "colours.caffemodel").rename(folder / "model_iter_1000.caffemodel")
    bad = folder / "model_iter_200.caffemodel"
    bad.write_bytes(b"\xff\xff")
    for path in good, bad:
        os.utime(path, (1000, 1000))
    dd.put_service("tie", {"repository": "ties"}, "caffe", ml={"nclasses": 3})
    os.utime(bad, (2000, 2000))
    answer = dd.put_service("new", {"repository": "ties"}, "caffe", ml={"nclasses": 3}, status=400)
    assert "model_iter_200" in fault(answer)[1]


@pytest.mark.parametrize("text", ["\ufeff2 rot, grün\r\n\r\n0\tblue \r\n", "0 blue\n2 rot, grün"])
def test_corresp_files_are_read_as_people_save_them(dd, root, text):
    (colour_repository(root / "my labels") / "corresp.txt").write_bytes(text.encode())
    dd.put_service("l", {"repository": "my labels"}, "caffe", ml={"nclasses": 3})
    (found,) = dd.predictions("l", [encoded((250, 100, 10))], output={"best": 3})
    assert cats(found) == ["rot, grün", "", "blue"]


@pytest.mark.parametrize(
    ("changes", "status", "code", "words"),
    [
        ({"name": "colours"}, 409, 1014, "Service already exists"),
        ({"mllib": "xgboost"}, 404, 1000, "Unknown Library"),
        ({"mllib": None}, 400, 400, "mllib is missing"),
        ({"input": {"connector": "csv"}}, 404, 1004, "Input Connector Not Found"),
        ({"input": {"width": 0}}, 400, 1005, "parameters.input.width"),
        ({"input": {"std": 58}}, 400, 1005, "parameters.input.std"),
        ({"input": {"bw": True}}, 400, 1005, "parameters.input.bw"),
        ({"ml": {}}, 400, 1006, "nclasses"),
        ({"ml": {"nclasses": "3"}}, 400, 1006, "nclasses: expected a whole number"),
        ({"ml": {"nclasses": 3, "template": "unet"}}, 400, 1006, "unet"),
        ({"ml": {"nclasses": 3, "template": "resnet_50"}}, 400, 1006, "not the template's"),
        ({"model": {"repository": "absent"}}, 400, 1006, "no folder"),
        ({"model": {"repository": "."}}, 400, 1006, "no deploy.prototxt"),
        ({"model": {"repository": "colours", "init": "a.tar"}}, 400, 1006, "model.init is not"),
        ({"mllib": "onnx", "model": {"repository": "colours", "def": "red.png"}}, 400, 1006, "def"),
        ({"type": "other"}, 400, 1006, "type"),
    ],
)
def test_a_bad_service_gets_deepdetect_s_code(dd, changes, status, code, words):
    usual = {
        "name": "new",
        "model": {"repository": "colours"},
        "mllib": "caffe",
        "ml": {"nclasses": 3},
    }
    found = fault(dd.put_service(**{**usual, **changes}, status=status))
    assert found[0] == code and words in found[1]
    assert len(dd.info()["head"]["services"]) == 1


@pytest.mark.parametrize(
    ("changes", "status", "code", "words"),
    [
        ({"name": "other"}, 404, 1002, "Service Not Found"),
        ({"data": []}, 400, 1001, "No Data"),
        ({"data": ["red.png", "absent.png"]}, 400, 1005, "data[1]: 'absent.png'"),
        ({"data": ["colours/corresp.txt"]}, 400, 1005, "expected a JPEG"),
        ({"data": ["red.png"] * 1025}, 400, 1005, "over 1024 pictures"),
        ({"input": {"crop_width": 9}}, 400, 1005, "crop"),
        ({"input": {"width": 16384, "height": 16384}}, 400, 1005, "16384x16384"),
        ({"input": {"histogram_equalization": True}}, 400, 1005, "histogram_equalization"),
        ({"ml": {"extract_layer": "absent"}}, 400, 1006, "no layer named 'absent'"),
        ({"ml": {"gpu": True}}, 400, 1006, "gpu"),
        ({"output": {"bbox": True}}, 400, 1006, "bbox"),
        (
            {"output": {"template": "{{x}}", "network": {"url": "x"}}},
            400,
            1006,
            "parameters.output.network.url, parameters.output.template are not",
        ),
    ],
)
def test_a_bad_prediction_gets_deepdetect_s_code(dd, changes, status, code, words):
    found = fault(
        dd.post_predict(**{"name": "colours", "data": ["red.png"], **changes}, status=status)
    )
    assert found[0] == code and words in found[1]
    assert cats(dd.predictions("colours", ["red.png"])[0]) == ["deep red"]


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b'{"a":' * 40 + b"1" + b"}" * 40, b"[" * 10**6, b'{"service": "\xff"}'],
    ids=range(6),
)
def test_malformed_json_is_a_bad_request(dd, body):
    assert dd.call("POST", "/predict", body, 400)["status"]["msg"] == "BadRequest"


def test_changed_requests_get_an_answer(dd):
    """Replaces each part of a request by values of every kind."""
    usual = {
        "service": "colours",
        "data": ["red.png"],
        "parameters": {
            "input": {"width": 8, "mean": [1, 2, 3], "interp": "area"},
            "mllib": {"gpuid": 0},
            "output": {"best": 2},
        },
    }
    values = [None, True, -1, 0, 2**63, 1e300, 0.5, "", "\0", [], [[]], [1e300], {}, {"a.b": 1}]

    def variants(value):
        yield from values
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield from ({**value, key: changed} for changed in variants(inner))

    send = dd.call.__self__.ask
    statuses = {send("/predict", "POST", json.dumps(body).encode())[0] for body in variants(usual)}
    assert statuses == {200, 400, 404}


def test_a_template_comes_from_the_zoo_and_has_no_weights(dd, root):
    model = {
        "repository": "new/birds",
        "create_repository": True,
        "templates": "../templates/caffe/",
    }
    dd.put_service("birds", model, "caffe", ml={"nclasses": 12, "template": "googlenet"})
    assert (
        "num_output: 12"
        in (root / "new/birds/deploy.prototxt").read_text().rpartition("InnerProduct")[2]
    )
    assert "no weights" in fault(dd.post_predict("birds", ["red.png"], status=500))[1]
    assert dd.call("GET", "/v2/models/birds/ready", None, 400)["ready"] is False


def test_a_template_brings_its_solver_and_may_be_tried_again(dd, root):
    folder = root / "templates/caffe/t"
    colour_repository(folder)
    with (folder / "deploy.prototxt").open("a") as file:
        file.write("layer { name: 'fc' type: 'InnerProduct' bottom: 'prob' top: 'fc' ")
        file.write("inner_product_param { num_output: 1000 } }")
    (folder / "t_solver.prototxt").write_text("base_lr: 0.5")

    def create(classes, status=201):
        model = {"repository": "t", "create_repository": True}
        dd.put_service(
            "t", model, "caffe", ml={"nclasses": classes, "template": "t"}, status=status
        )
        return sorted(path.name for path in (root / "t").iterdir())

    (root / "t").mkdir()
    (root / "t/bad.caffemodel").write_bytes(b"\xff\xff")
    assert create(4, 400) == ["bad.caffemodel"]
    (root / "t/bad.caffemodel").unlink()
    assert create(5) == ["config.json", "deploy.prototxt", "t_solver.prototxt"]
    dd.delete_service("t", "lib")
    create(6)
    assert "num_output: 6" in (root / "t/deploy.prototxt").read_text()
    assert "num_output: 5" in (root / "t/deploy.prototxt~").read_text()


@pytest.fixture
def halves(dd, root):
    """A detector of the left and the right half, and a picture that is red and blue there."""
    detector(root / "halves/model.onnx", BOXES)
    (root / "halves/corresp.txt").write_text("0 none\n1 left\n2 right\n3 also right\n")
    dd.put_service("halves", {"repository": "halves"}, "onnx", {"preprocess": "raw"})
    pixels = np.zeros((51, 101, 3), np.uint8)
    pixels[:, :50, 0] = pixels[:, 50:, 2] = 255
    call = {
        "service": "halves",
        "data": [encoded(pixels)],
        "parameters": {"output": {"bbox": True}},
    }
    return SimpleNamespace(data=call["data"], call=call)


def test_boxes_are_in_the_picture_s_pixels(dd, halves):
    (found,) = dd.predictions("halves", halves.data, output={"bbox": True})
    assert found["classes"] == [
        {
            "cat": "left",
            "prob": pytest.approx(0.9),
            "bbox": {"xmin": 0, "ymin": 0, "xmax": 50, "ymax": 50},
        },
        {
            "cat": "right",
            "prob": pytest.approx(0.6),
            "bbox": {"xmin": 50, "ymin": 0, "xmax": 100, "ymax": 50},
            "last": True,
        },
    ]
    for output, count in [
        ({"best": 2}, 3),
        ({"best_bbox": 1}, 1),
        ({"confidence_threshold": 0.7}, 1),
    ]:
        assert len(dd.predictions("halves", halves.data, output=output)[0]["classes"]) == count
    assert dd.get_service("halves")["body"]["mltype"] == "detection"


def test_a_mask_has_the_picture_s_size(dd, root, halves):
    (root / "mask").mkdir()
    save_onnx(
        root / "mask/m.onnx", [helper.make_node("Relu", ["x"], ["y"])], {"x": [1, 3, 8, 8]}, ["y"]
    )
    dd.put_service("mask", {"repository": "mask"}, "onnx", {"scale": 1, "segmentation": True})
    (found,) = dd.predictions("mask", halves.data)
    assert found["imgsize"] == {"height": 51, "width": 101}
    assert found["vals"] == ([0] * 50 + [2] * 51) * 51


def test_a_chain_classifies_the_boxes_that_pass_its_filter(dd, halves):
    crop = {"id": "c", "action": {"type": "crop", "parameters": {"padding_ratio": 0.1}}}
    classify = {"service": "colours", "parent_id": "c", "parameters": {"output": {"best": 1}}}
    answer = dd.post_chain("both", [halves.call, crop, classify])
    assert answer["head"]["method"] == "/chain"
    (found,) = answer["body"]["predictions"]
    assert [(one["cat"], cats(one["colours"])) for one in found["classes"]] == [
        ("left", ["deep red"]),
        ("right", ["blue"]),
    ]
    keep = {"action": {"type": "filter", "parameters": {"classes": ["right"]}}}
    (found,) = dd.post_chain("one", [halves.call, keep, crop, classify])["body"]["predictions"]
    assert [(one["cat"], cats(one["colours"])) for one in found["classes"]] == [("right", ["blue"])]

    whole = {"service": "colours", "data": halves.data}
    for calls in (
        [crop],
        [halves.call, classify],
        [halves.call, {"action": {"type": "rotate"}}],
        [whole, crop, classify],
    ):
        assert fault(dd.post_chain("bad", calls, 400))[0] == 1012


def test_an_onnx_service_keeps_another_program_s_config(dd, root):
    (root / "onnx").mkdir()
    colour_classifier(root / "onnx")
    (root / "onnx/config.json").write_text('{"architecture": "colours"}')
    dd.put_service("onnx", {"repository": "onnx"}, "onnx")
    assert (root / "onnx/config.json").read_text() == '{"architecture": "colours"}'
    assert "--preprocess" in fault(dd.post_predict("onnx", ["red.png"], status=400))[1]
    assert cats(dd.predictions("onnx", ["blue.png"], {"preprocess": "unit"})[0]) == ["2"]


def test_a_tensorflow_service_takes_rgb_around_128(dd, root):
    tf = pytest.importorskip("tensorflow").compat.v1
    with tf.Graph().as_default() as graph:
        mean = tf.reduce_mean(
            tf.placeholder(tf.float32, [None, None, None, 3], "in"), [1, 2], name="mean"
        )
        tf.nn.softmax(mean, name="prob")
    (root / "tf").mkdir()
    (root / "tf/graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    (root / "tf/names.txt").write_text("0 r\n1 g\n2 b\n")
    dd.put_service(
        "tf", {"repository": "tf"}, "tensorflow", ml={"inputlayer": "in", "outputlayer": "prob"}
    )
    assert cats(dd.predictions("tf", ["red.png"])[0]) == ["r"]
    (found,) = dd.predictions("tf", [encoded((192, 128, 0))], ml={"extract_layer": "mean"})
    assert found["vals"] == pytest.approx([0.5, 0, -1])

    (root / "tf/LICENSE.txt").write_text("Not labels.")
    (root / "tf/corresp.txt").write_text("0 rot\n")
    dd.put_service("again", {"repository": "tf"}, "tf")
    assert cats(dd.predictions("again", ["red.png"])[0]) == ["rot"]


def test_a_start_list_creates_services(cli, serve, root):
    colour_repository(root / "colours")
    create = {
        "mllib": "caffe",
        "description": "a;b",
        "model": {"repository": "colours"},
        "parameters": {"input": {"connector": "image"}, "mllib": {"nclasses": 3}},
    }
    predict = {"service": "a", "data": [encoded(COLOURS["red"])]}
    lines = f"\ufeffservice_create;A;{json.dumps(create)}\r\n\r\n"
    lines += f"service_predict;{json.dumps(predict)}\r\n"
    listing = root.parent / "start.txt"
    listing.write_bytes(lines.encode())
    service = DeepDetect(serve("--service_start_list", listing)).get_service("a")["body"]
    assert (service["description"], service["service_stats"]["predict_count"]) == ("a;b", 1)

    listing.write_bytes(lines.encode() + b"service_create;b;{}\n")
    arguments = ["--service_start_list", listing]
    assert (
        "call 3 of the start list: mllib is missing"
        in cli("serve", "--root", root, *arguments, status=2).stderr
    )
    assert "call 3" in serve(*arguments, "--service_start_list_no_exit_on_failure").stop()
