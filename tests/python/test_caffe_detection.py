"""The SSD layers against OpenCV 4 and worked values, and the trained detectors."""

import json

import numpy as np
import pytest

import lamina

cv2 = pytest.importorskip("cv2")

BOXES = """
layer {{ name: 'in' type: 'Input' top: 'loc' top: 'conf' top: 'map' top: 'data' input_param {{
  shape {{ dim: [{images}, {offsets}] }} shape {{ dim: [{images}, {scores}] }}
  shape {{ dim: [{images}, 1, 3, 5] }} shape {{ dim: [{images}, 1, 45, 60] }} }} }}
layer {{ name: 'priors' type: 'PriorBox' bottom: 'map' bottom: 'data' top: 'priors'
  prior_box_param {{ min_size: 14 max_size: 30 aspect_ratio: 2 {priors} }} }}
layer {{ name: 'boxes' type: 'DetectionOutput' bottom: 'loc' bottom: 'conf' bottom: 'priors'
  top: 'boxes' detection_output_param {{ num_classes: 4 {settings} }} }}
"""
PRIORS = 3 * 5 * 4
VARIANCES = "variance: 0.1 variance: 0.15 variance: 0.2 variance: 0.25"


def detector(folder, settings, images=1, sets=1, priors=VARIANCES):
    """Writes the layers, and gives them with random inputs."""
    random = np.random.default_rng(len(settings))
    inputs = {
        "loc": random.standard_normal((images, PRIORS * sets * 4), np.float32),
        "conf": random.random((images, PRIORS * 4), np.float32),
        "map": np.zeros((images, 1, 3, 5), np.float32),
        "data": np.zeros((images, 1, 45, 60), np.float32),
    }
    sizes = {"images": images, "offsets": PRIORS * sets * 4, "scores": PRIORS * 4}
    path = folder / "boxes.prototxt"
    path.write_text(BOXES.format(settings=settings, priors=priors, **sizes))
    return path, inputs


def in_opencv(inputs, *files):
    net = cv2.dnn.readNetFromCaffe(*map(str, files))
    for name, values in inputs.items():
        net.setInput(values, name)
    return net.forward()


def real_rows(output):
    """OpenCV fills its list up with rows of zeros, and does not group it by class."""
    rows = output[0, 0][output[0, 0].any(axis=1)]
    return rows[np.lexsort((-rows[:, 2], rows[:, 1], rows[:, 0]))]


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("settings", "images", "sets", "priors"),
    [
        ("code_type: CENTER_SIZE", 1, 1, VARIANCES + " clip: false"),
        ("code_type: CENTER_SIZE clip: true", 3, 1, VARIANCES + " clip: true step: 11"),
        ("code_type: CORNER", 2, 1, "variance: 0.05 clip: false offset: 0.25"),
        ("code_type: CENTER_SIZE", 2, 4, VARIANCES + " clip: false step_h: 9 step_w: 13"),
    ],
)
def test_boxes_are_opencvs(tmp_path, device, settings, images, sets, priors):
    settings += f" share_location: {str(sets == 1).lower()} background_label_id: 1"
    settings += " keep_top_k: 25 confidence_threshold: 0.4"
    settings += " nms_param { nms_threshold: 0.35 top_k: 20 }"
    path, inputs = detector(tmp_path, settings, images, sets, priors + " flip: true")
    actual = lamina.load(path, device=device).run(inputs)["boxes"]
    assert actual.shape[:2] == (1, 1)
    np.testing.assert_allclose(actual[0, 0], real_rows(in_opencv(inputs, path)), atol=1e-5)


def test_no_box_gives_a_row_for_each_image(tmp_path):
    path, inputs = detector(tmp_path, "confidence_threshold: 1", images=2)
    model = lamina.load(path)
    assert model.run(inputs)["boxes"].tolist() == [[[[0] + [-1] * 6, [1] + [-1] * 6]]]
    assert [tuple(port.shape) for port in model.outputs] == [(1, 1, None, 7)]


@pytest.mark.parametrize(("encoded", "gain"), [("false", 10), ("true", 1)])
def test_corner_offsets_scale_with_the_prior(tmp_path, encoded, gain):
    settings = f"code_type: CORNER_SIZE keep_top_k: 1 variance_encoded_in_target: {encoded}"
    path, inputs = detector(tmp_path, settings, priors="")
    inputs["conf"][0, 1] = 2  # the first prior: 14 pixels around (6, 7.5)
    inputs["loc"][0, :4] = [gain, 0, 0, -gain / 2]
    expected = [0, 1, 2, (-1 + 14) / 60, 0.5 / 45, 13 / 60, (14.5 - 7) / 45]
    np.testing.assert_allclose(lamina.load(path).run(inputs)["boxes"], [[[expected]]], atol=1e-6)


def test_eta_tightens_the_threshold(tmp_path):
    def count(settings):
        path, inputs = detector(tmp_path, f"nms_param {{ {settings} }}".ljust(60))
        return lamina.load(path).run(inputs)["boxes"].shape[2]

    # The first box that is kept halves the threshold, which then stays.
    assert count("nms_threshold: 0.6 eta: 0.5") == count("nms_threshold: 0.3")
    assert count("nms_threshold: 0.6") > count("nms_threshold: 0.3")


@pytest.mark.parametrize(
    ("settings", "priors", "words"),
    [
        ("share_location: false", "", "the offsets do not match the priors"),
        ("nms_param { eta: 0 }", "", "decay 0"),
        ("", "variance: 1 variance: 2", "2 variances, expected 1 or 4"),
        ("", "aspect_ratio: -1", "aspect_ratio is -1"),
        ("", "min_size: 20", "1 max_size values, expected none or 2"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, priors, words):
    path, inputs = detector(tmp_path, settings, priors=priors)
    with pytest.raises(lamina.Error, match=words):
        lamina.load(path).run(inputs)


def test_wechat_finds_a_qr_code(cli, shared_data, tmp_path):
    code = cv2.QRCodeEncoder.create().encode("Lamina")
    code = cv2.resize(code, None, fx=7, fy=7, interpolation=cv2.INTER_NEAREST)
    picture = np.full((384, 384), 255, np.uint8)
    picture[60 : 60 + len(code), 150 : 150 + len(code)] = code
    cv2.imwrite(tmp_path / "code.png", picture)
    stem = shared_data / "caffe/trained/wechat_qrcode/detect"
    inputs = {"data": picture[None, None].astype(np.float32) / 255}
    expected = real_rows(in_opencv(inputs, f"{stem}.prototxt", f"{stem}.caffemodel"))
    actual = lamina.load(f"{stem}.prototxt").run(inputs)["detection_output"][0, 0]
    print(f"\nlargest difference from OpenCV: {np.abs(actual - expected).max():.1e}")
    np.testing.assert_allclose(actual, expected, atol=1e-5)

    done = cli("run", f"{stem}.prototxt", tmp_path / "code.png", "--preprocess", "unit", "--json")
    [box] = json.loads(done.stdout)["results"][0]["outputs"][0]["boxes"]
    corners = [box[side] for side in ("left", "top", "right", "bottom")]
    np.testing.assert_allclose(corners, 384 * expected[0, 3:], atol=0.01)
    np.testing.assert_allclose(corners, [150, 60, 150 + len(code), 60 + len(code)], atol=25)


def test_ultraface_is_the_same_in_both_formats(shared_data):
    runtime = pytest.importorskip("onnxruntime")
    runtime.set_default_logger_severity(3)  # it warns of every weight of so old a file
    folder = shared_data / "caffe/trained/ultraface"
    photograph = cv2.imread(shared_data / "images/grace_hopper.jpg")
    inputs = {"input": cv2.dnn.blobFromImage(photograph, 1 / 128, (320, 240), (127,) * 3, True)}
    exported = folder / "version-slim-320_simplified.onnx"
    expected = runtime.InferenceSession(exported).run(["scores", "boxes"], inputs)
    assert expected[0][0, :, 1].max() > 0.99
    for path in (exported, folder / "slim-320.prototxt"):
        actual = lamina.load(path).run(inputs)
        for name, values in zip(["scores", "boxes"], expected):
            error = np.linalg.norm(actual[name] - values) / np.linalg.norm(values)
            print(f"\n{path.name}, {name}: error {error:.1e}")
            assert actual[name].shape == values.shape
            assert error < 1e-4


@pytest.mark.parametrize("name", ["MobileNetSSD_deploy", "deploy"])
def test_mobilenet_ssd_has_only_quick_kernels(cli, shared_data, name):
    path = shared_data / f"caffe/nets/mobilenet_ssd/{name}.prototxt"
    layers = json.loads(cli("profile", path, "--runs", 1, "--json").stdout)["layers"]
    assert layers[-1]["shapes"]
    assert [layer["name"] for layer in layers if layer.get("kernel") == "reference"] == []
