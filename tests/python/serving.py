"""Small models and pictures for a server, and the requests of DeepDetect's client."""

import base64
import io
import json

import numpy as np
from onnx import helper, numpy_helper
from PIL import Image
from small_models import save_onnx
from synthetic import field, varint

COLOURS = {"red": (250, 10, 10), "green": (10, 250, 10), "blue": (10, 10, 250)}


def png(pixels):
    """Takes an array, or one colour."""
    if isinstance(pixels, tuple):
        pixels = np.full((8, 8, 3), pixels, np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def encoded(pixels):
    return base64.b64encode(png(pixels)).decode()


def constant(name, values, dtype=np.float32):
    tensor = numpy_helper.from_array(np.array(values, dtype))
    return helper.make_node("Constant", [], [name], value=tensor)


def convolutions(path, depth=3, width=32, side=32, head=False):
    """A classifier of ten classes whose every score depends on every pixel."""
    random = np.random.default_rng(0)
    nodes, last, channels = [], "x", 3
    for index, filters in enumerate([width] * depth + [10]):
        weights = random.normal(0, (4.5 * channels) ** -0.5, (filters, channels, 3, 3))
        nodes.append(constant(f"w{index}", weights))
        nodes.append(helper.make_node("Conv", [last, f"w{index}"], [f"c{index}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"c{index}"], [f"r{index}"]))
        last, channels = f"r{index}", filters
    nodes.append(helper.make_node("GlobalAveragePool", [last], ["pooled"]))
    nodes.append(helper.make_node("Flatten", ["pooled"], ["flat" if head else "y"]))
    if head:
        nodes += [constant("last", np.eye(10)), helper.make_node("Gemm", ["flat", "last"], ["y"])]
    return save_onnx(path, nodes, {"x": ["n", 3, side, side]}, ["y"])


def detector(path, rows):
    """Finds these rows of class, score and corners as fractions, in any picture."""
    nodes = [
        constant("rows", [[[[0, *row] for row in rows]]]),
        constant("zero", 0),
        helper.make_node("ReduceMean", ["x"], ["mean"]),
        helper.make_node("Mul", ["mean", "zero"], ["nothing"]),
        helper.make_node("Add", ["rows", "nothing"], ["boxes"]),
    ]
    path.parent.mkdir(exist_ok=True)
    return save_onnx(path, nodes, {"x": [1, 3, 8, 8]}, ["boxes"])


def colour_repository(folder, transform=""):
    """A Caffe classifier whose classes are blue, green and red. It needs no weights."""
    folder.mkdir(parents=True)
    (folder / "deploy.prototxt").write_text(
        f"""layer {{ name: 'input' type: 'MemoryData' top: 'data' top: 'label' {transform}
              memory_data_param {{ batch_size: 4 channels: 3 height: 8 width: 8 }} }}
        layer {{ name: 'same' type: 'Power' bottom: 'data' top: 'same' }}
        layer {{ name: 'pool' type: 'Pooling' bottom: 'same' top: 'mean'
              pooling_param {{ pool: AVE global_pooling: true }} }}
        layer {{ name: 'relu' type: 'ReLU' bottom: 'mean' top: 'mean' }}
        layer {{ name: 'small' type: 'Power' bottom: 'mean' top: 'small'
              power_param {{ scale: 0.01 }} }}
        layer {{ name: 'prob' type: 'Softmax' bottom: 'small' top: 'prob' }}"""
    )
    # A NetParameter with one layer, named "input".
    (folder / "colours.caffemodel").write_bytes(b"\xa2\x06\x07\x0a\x05input")
    (folder / "corresp.txt").write_text("0 blue\n1 green\n2 deep red\n")
    return folder


def blob(values):
    """A BlobProto."""
    return field(7, field(1, *map(varint, values.shape))) + field(5, np.float32(values).tobytes())


def mean_picture(colour, side):
    return blob(np.reshape(colour, (1, 3, 1, 1)) * np.ones((side, side)))


def tensor_request(**arrays):
    """The body and the header of a request with binary tensors."""
    types = {"float32": "FP32", "int64": "INT64"}
    inputs = [
        {
            "name": name,
            "shape": array.shape,
            "datatype": types[array.dtype.name],
            "parameters": {"binary_data_size": array.nbytes},
        }
        for name, array in arrays.items()
    ]
    text = json.dumps({"inputs": inputs}).encode()
    body = text + b"".join(array.tobytes() for array in arrays.values())
    return body, {"Inference-Header-Content-Length": str(len(text))}


def infer(server, model, **arrays):
    body, header = tensor_request(**arrays)
    status, answer = server.ask(f"/v2/models/{model}/infer", "POST", body, **header)
    assert status == 200, answer
    output = json.loads(answer)["outputs"][0]
    return np.reshape(output["data"], output["shape"])


class DeepDetect:
    """Each method sends what the one of its name in DeepDetect's Python client does."""

    def __init__(self, server):
        self.call = server.call

    def info(self):
        return self.call("GET", "/info")

    def get_service(self, name, status=None):
        return self.call("GET", f"/services/{name}", None, status)

    def put_service(self, name, model, mllib, input=(), ml=(), output=(), status=201, **more):
        sections = parameters({"connector": "image", **dict(input)}, ml, output)
        body = {"description": name, "mllib": mllib, "type": "supervised", "model": model}
        return self.call("PUT", f"/services/{name}", {**body, **sections, **more}, status)

    def delete_service(self, name, clear=None, status=200):
        query = f"?clear={clear}" if clear else ""
        return self.call("DELETE", f"/services/{name}{query}", None, status)

    def post_predict(self, name, data, input=(), ml=(), output=(), status=200):
        body = {"service": name, "data": data, **parameters(input, ml, output)}
        return self.call("POST", "/predict", body, status)

    def post_train(self, name, data, input=(), ml=(), output=(), jasync=True, status=201):
        body = {"service": name, "async": jasync, "data": data, **parameters(input, ml, output)}
        return self.call("POST", "/train", body, status)

    def get_train(self, name, job=1, timeout=0, measure_hist=False, status=200):
        history = "&parameters.output.measure_hist=True" if measure_hist else ""
        path = f"/train?service={name}&job={job}&timeout={timeout}{history}"
        return self.call("GET", path, None, status)

    def delete_train(self, name, job=1, status=200):
        return self.call("DELETE", f"/train?service={name}&job={job}", None, status)

    def post_chain(self, name, calls, status=200):
        return self.call("POST", f"/chain/{name}", {"chain": {"calls": calls}}, status)

    def predictions(self, *arguments, **options):
        return self.post_predict(*arguments, **options)["body"]["predictions"]


def parameters(input, ml, output):
    return {"parameters": {"input": dict(input), "mllib": dict(ml), "output": dict(output)}}


def fault(answer):
    return answer["status"]["dd_code"], answer["status"]["dd_msg"]
