"""Decoding and preprocessing, seen through a model that returns its input."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from small_models import identity

# The first row and column of each pass of an interlaced PNG, and its steps down and across.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]
FORMATS = ["JPEG", "PNG", "WEBP"]


def noise(height, width, mode="RGB"):
    pixels = np.random.default_rng([height, width]).integers(0, 256, (height, width, 4), np.uint8)
    return Image.frombytes("CMYK" if mode == "CMYK" else "RGBA", (width, height), pixels).convert(
        mode
    )


def encode(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def planes(picture):
    return np.atleast_3d(np.asarray(picture, np.float32)).transpose(2, 0, 1)[None]


def pillow(data):
    return planes(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))


def png(height, width, rows, depth=8, colour=2, interlace=0):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [b"IHDR" + header, b"IDAT" + pixels, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


@pytest.fixture
def feed(cli, tmp_path):
    """Gives the tensor that a picture becomes or, with status=2, the message."""

    def run(picture, *options, model=None, status=0):
        path = tmp_path / "picture.jpg"  # the content decides, and not the ending
        path.write_bytes(picture if isinstance(picture, bytes) else encode(picture, "PNG"))
        done = cli(
            "run", model or identity(tmp_path), path, "--save", tmp_path, *options, status=status
        )
        return done.stderr if status else np.load(tmp_path / "y.npy")

    return run


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        *[("PNG", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]],
        ("PNG", "L", {"transparency": 7}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {}),
        ("WEBP", "RGBA", {"lossless": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:Palette images")
def test_pixels_are_pillows(feed, kind, mode, options):
    data = encode(noise(37, 53, mode), kind, **options)
    np.testing.assert_array_equal(feed(data, "--preprocess", "raw"), pillow(data))


def test_ycck(feed):
    data = bytearray(encode(noise(16, 24, "CMYK"), "JPEG"))
    data[data.index(b"Adobe") + 11] = 2  # the colour transform
    np.testing.assert_array_equal(feed(bytes(data), "--preprocess", "raw"), pillow(data))


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_interlaced_16_bit_png(feed, colour, channels):
    pixels = np.random.default_rng(0).integers(0, 65536, (9, 11, channels)).astype(">u2")
    rows = [row for y, x, down, across in ADAM7 for row in pixels[y::down, x::across]]
    expected = pixels[..., [0, 1, 2] if channels > 2 else [0, 0, 0]] >> 8
    data = png(9, 11, rows, 16, colour, interlace=1)
    np.testing.assert_array_equal(feed(data, "--preprocess", "raw"), planes(expected))


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", FORMATS)
def test_pictures_are_turned_upright(feed, kind, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x0112] = orientation
    data = encode(noise(70, 90), kind, exif=exif)
    tensor = feed(data, "--preprocess", "raw")
    assert tensor.shape[2] == (90 if 5 <= orientation <= 8 else 70)
    np.testing.assert_array_equal(tensor, pillow(data))


@pytest.mark.parametrize("kind", FORMATS)
def test_truncated_pictures_are_refused(feed, kind):
    data = encode(noise(64, 64), kind)
    message = feed(data[: len(data) * 3 // 4], "--preprocess", "raw", status=2)
    assert "picture.jpg" in message and "truncated" in message


def test_other_bad_pictures_are_refused(feed):
    jpeg = bytearray(encode(noise(8, 8), "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 65000, 65000)
    for data, cause in [
        (bytes(jpeg), "65000x65000 pixels"),
        (png(900_000, 900_000, []), "900000x900000 pixels"),
        (encode(noise(8, 8), "WEBP", save_all=True, append_images=[noise(8, 8, "L")]), "animation"),
        (encode(noise(8, 8), "BMP"), "expected a JPEG, PNG or WebP"),
        (b"", "empty"),
    ]:
        assert cause in feed(data, "--preprocess", "raw", status=2)


def test_damaged_pictures_end_in_a_result_or_a_message(cli, tmp_path):
    random = np.random.default_rng(0)
    exif = Image.Exif()
    exif[0x0112] = 6
    paths = [tmp_path / f"{index}" for index in range(300)]
    for index, path in enumerate(paths):
        data = bytearray(encode(noise(12, 20), FORMATS[index % 3], exif=exif))
        for at in random.integers(0, len(data), 2):
            data[at] = random.integers(256)
        path.write_bytes(data)
    model = identity(tmp_path, ["n", 3, 2, 2])
    done = cli("run", model, *paths, "--preprocess", "raw", "--json", status=2)
    results = json.loads(done.stdout)["results"]
    assert [result["input"] for result in results] == list(map(str, paths))
    assert all("outputs" in result or result["input"] in result["error"] for result in results)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_resizing_is_pillows(feed, interpolation):
    sizes = np.random.default_rng(1).integers(1, 200, (25, 4)).tolist()
    sizes += [[1, 1, 5, 5], [40, 30, 1, 1], [40, 30, 40, 9], [40, 30, 77, 30], [900, 700, 21, 16]]
    for height, width, new_height, new_width in sizes:
        picture = noise(height, width)
        options = (
            f"--preprocess raw --resize {new_height}x{new_width} --interpolation {interpolation}"
        )
        expected = picture.resize((new_width, new_height), Image.Resampling[interpolation.upper()])
        np.testing.assert_array_equal(feed(picture, *options.split()), planes(expected))


@pytest.mark.parametrize("size", [(256, 257), (259, 256), (256, 261), (375, 500), (333, 101)])
def test_imagenet_preset_is_torchvisions(feed, size):
    models = pytest.importorskip("torchvision.models")
    expected = models.ResNet18_Weights.IMAGENET1K_V1.transforms()(noise(*size))[None]
    np.testing.assert_allclose(feed(noise(*size), "--preprocess", "imagenet"), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("size", "mode", "share"),
    [
        ((32, 32), "center", 0.9),
        ((32, 32), "squash", 0.9),
        ((48, 48), "center", 1),
        ((24, 40), "center", 0.9),
    ],
)
def test_timm_config(feed, tmp_path, size, mode, share):
    data = pytest.importorskip("timm.data")
    common = {
        "interpolation": "bicubic",
        "mean": [0.4, 0.5, 0.6],
        "std": [0.1, 0.2, 0.3],
        "crop_mode": mode,
    }
    stated = {
        "input_size": [3, 32, 32],
        "crop_pct": 0.9,
        "test_input_size": [3, 48, 48],
        "test_crop_pct": 1,
    }
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": common | stated}))
    transform = data.create_transform((3, *size), crop_pct=share, **common)
    for picture in [noise(61, 97), noise(90, 53)]:
        tensor = feed(picture, model=identity(tmp_path, [1, 3, *size]))
        np.testing.assert_allclose(tensor, transform(picture)[None], atol=2e-6)


@pytest.mark.parametrize(
    ("config", "resized", "box"),
    [
        ({"size": 28, "crop_pct": 0.875}, (51, 32), (11, 2, 39, 30)),
        ({"size": {"shortest_edge": 384}, "crop_pct": 0.875}, (384, 384), None),
        ({"size": 20}, (20, 20), None),
        ({"size": {"height": 10, "width": 30}}, (30, 10), None),
        (
            {"size": {"shortest_edge": 20}, "do_center_crop": True, "crop_size": 17},
            (32, 20),
            (7, 1, 24, 18),
        ),
    ],
)
def test_hugging_face_config(feed, tmp_path, config, resized, box):
    config |= {"resample": 3, "image_mean": [0.4, 0.5, 0.6], "image_std": 0.5}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config), "utf-8-sig")
    pixels = np.asarray(noise(50, 80).resize(resized, Image.Resampling.BICUBIC).crop(box))
    expected = planes((pixels / 255 - config["image_mean"]) / 0.5)
    np.testing.assert_allclose(feed(noise(50, 80)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"size": 8, "do_pad": true}', "'do_pad' is not supported"),
        ('{"size": 8, "resample": 0}', "'resample' is 0"),
        ('{"size": 8, "crop_pct": 0}', "expected sides"),
        ('{"size": "8"}', "'size' has the wrong type"),
        ("{}", "'size' is missing"),
        ("{", "parse error"),
    ],
)
def test_unusable_config_is_refused(feed, tmp_path, text, cause):
    (tmp_path / "preprocessor_config.json").write_text(text)
    message = feed(noise(8, 8), status=2)
    assert "preprocessor_config.json" in message and cause in message
    np.testing.assert_array_equal(feed(noise(8, 8), "--preprocess", "raw"), planes(noise(8, 8)))


def caffe_model(folder, side, transform=""):
    path = folder / "net.prototxt"
    path.write_text(f"""
        layer {{ name: "in" type: "MemoryData" top: "x" top: "label" {transform}
                 memory_data_param {{ batch_size: 4 channels: 3 height: {side} width: {side} }} }}
        layer {{ name: "same" type: "Power" bottom: "x" top: "y" }}""")
    return path


def test_red_pixel_reaches_caffe_as_bgr(feed, tmp_path):
    red = Image.new("RGB", (1, 1), "red")
    model = caffe_model(tmp_path, 1, "transform_param { mean_value: [104, 117, 123] }")
    assert feed(red, model=model).ravel().tolist() == [-104, -117, 132]
    assert feed(red, "--preprocess", "caffe").ravel().tolist() == [-104, -117, 132]
    assert feed(red, "--channels", "rgb", model=model).ravel().tolist() == [132, -117, -104]


@pytest.mark.parametrize(
    ("transform", "scale"),
    [("", 1), ('transform_param { mean_file: "moved/mean.binaryproto" scale: 0.5 }', 0.5)],
)
def test_mean_picture_is_subtracted_before_the_crop(feed, tmp_path, transform, scale):
    mean = np.arange(75, dtype="<f4").reshape(1, 3, 5, 5)
    blob = b"\x08\x01\x10\x03\x18\x05\x20\x05" + b"\x2a\xac\x02" + mean.tobytes()  # sizes, data
    (tmp_path / "mean.binaryproto").write_bytes(blob)
    bgr = planes(noise(9, 14).resize((5, 5), Image.Resampling.BILINEAR))[:, ::-1]
    tensor = feed(noise(9, 14), model=caffe_model(tmp_path, 2, transform))
    np.testing.assert_array_equal(tensor, (bgr - mean)[..., 1:3, 1:3] * scale)


def test_grey_and_channels_last_inputs(feed, tmp_path):
    picture = noise(20, 30)
    grey = feed(picture, "--preprocess", "raw", model=identity(tmp_path, [1, 1, 7, 9]))
    expected = picture.convert("L").resize((9, 7), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(grey, planes(expected))
    options = ["--preprocess", "raw", "--scale", "2", "--mean", "1,2,3", "--std", "4"]
    last = feed(picture, *options, model=identity(tmp_path, [1, 20, 30, 3]))
    np.testing.assert_array_equal(last[0], (np.asarray(picture) * 2.0 - [1, 2, 3]) / 4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--preprocess imagenet, inception, caffe, unit or raw"),
        ("--mean 1", "--preprocess imagenet"),
        ("--preprocess vgg", "unit, raw, got 'vgg'"),
        ("--preprocess raw --mean 0,5", "2 values"),
        ("--preprocess raw --std 0", "std not 0"),
        ("--preprocess raw --resize 8x", "--resize is '8x'"),
        ("--preprocess raw --resize 4x4", "cannot crop 8x8 out of 4x4"),
        ("--preprocess raw --crop 4", "gives 4x4 pictures, but the model takes 8x8"),
        ("--preprocess raw --interpolation area", "opencv-lanczos4, got 'area'"),
    ],
)
def test_preprocessing_is_never_guessed(feed, tmp_path, options, cause):
    model = identity(tmp_path, [1, 3, 8, 8])
    assert cause in feed(noise(8, 8), *options.split(), model=model, status=2)
