"""The Open Inference Protocol."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from serving import convolutions, infer, tensor_request
from small_models import difference, identity
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import lamina


@pytest.mark.parametrize("binary", [True, False])
def test_triton_s_client_runs_inference(serve, tmp_path, binary):
    model = convolutions(tmp_path / "Net.onnx")
    x = np.random.default_rng(0).normal(size=(2, 3, 32, 32)).astype(np.float32)
    with triton.InferenceServerClient(f"127.0.0.1:{serve(model).port}") as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("net", "1") and not client.is_model_ready("other")
        assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
        metadata = client.get_model_metadata("net")
        assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3, 32, 32]}]
        assert metadata["outputs"] == [{"name": "y", "datatype": "FP32", "shape": [-1, 10]}]
        config = client.get_model_config("net")
        assert config["input"] == [{"name": "x", "data_type": "TYPE_FP32", "dims": [-1, 3, 32, 32]}]
        assert client.get_model_repository_index() == [
            {"name": "net", "version": "1", "state": "READY"}
        ]

        given = triton.InferInput("x", x.shape, "FP32").set_data_from_numpy(x, binary)
        for outputs in None, [triton.InferRequestedOutput("y", binary)]:
            result = client.infer("net", [given], outputs=outputs, request_id='a "b"')
            assert result.get_response()["id"] == 'a "b"'
            expected = lamina.load(model, threads=1).run({"x": x})["y"]
            np.testing.assert_array_equal(result.as_numpy("y"), expected)
        with pytest.raises(InferenceServerException, match="classification is not supported"):
            client.infer("net", [given], outputs=[triton.InferRequestedOutput("y", class_count=1)])


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int8, np.int32, np.int64, np.float64])
def test_every_type_comes_back_as_it_went(serve, tmp_path, dtype):
    x = np.array([[0, 1, 2**62 + 1], [-1, 127, 1]]).astype(dtype)
    server = serve(identity(tmp_path, ["n", 3], dtype))
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        for binary in True, False:
            given = triton.InferInput(
                "x", x.shape, np_to_triton_dtype(x.dtype)
            ).set_data_from_numpy(x, binary)
            result = client.infer(
                "identity", [given], outputs=[triton.InferRequestedOutput("y", binary)]
            )
            np.testing.assert_array_equal(result.as_numpy("y"), x, strict=True)


def test_a_bad_request_names_its_field_and_the_next_one_works(serve, tmp_path):
    server = serve(difference(tmp_path))
    a = {"name": "a", "shape": [1, 3], "datatype": "FP32", "data": [[5, 6, 7]]}
    b = {**a, "name": "b", "data": [1, 1, 1]}
    for changes, words in [
        ({"shape": "-1"}, "inputs[1].shape"),
        ({"shape": ["-1", 3]}, "inputs[1].shape"),
        ({"shape": [-1, 3]}, "inputs[1].shape"),
        ({"shape": [2**31 - 1] * 3}, "inputs[1].shape"),
        ({"shape": [10**9, 3]}, "inputs[1].data: it has 3 values"),
        ({"shape": [3]}, "'b'"),
        ({"datatype": "INT8"}, "inputs[1].datatype: expected FP32"),
        ({"data": [1, "2", 3]}, "inputs[1].data: expected a number"),
        ({"data": None}, "inputs[1].data is missing"),
        ({"name": "a"}, "given twice"),
        ({"name": "c"}, "no input 'c'"),
        ({"parameters": {"binary_data_size": 12}}, "0 bytes are left"),
        ({"parameters": {"binary_data_size": -12}}, "binary_data_size"),
        ({"parameters": {"shared_memory_region": "r"}}, "shared_memory_region is not supported"),
    ]:
        refused = server.call(
            "POST", "/v2/models/difference/infer", {"inputs": [a, {**b, **changes}]}, 400
        )
        assert words in refused["error"]
        answer = server.call("POST", "/v2/models/difference/infer", {"inputs": [b, a]})
        assert answer["outputs"] == [
            {"name": "y", "datatype": "FP32", "shape": [1, 3], "data": [4, 5, 6]}
        ]


def test_the_framing_of_binary_data_is_checked(serve, tmp_path):
    server = serve(identity(tmp_path, [1, 2]))
    x = np.array([[1, np.nan]], np.float32)
    body, header = tensor_request(x=x)
    for sent, headers, status, words in [
        (body + b"!", header, 400, "1 bytes of the body"),
        (body[:-1], header, 400, "7 bytes are left"),
        (body, dict.fromkeys(header, "9999"), 400, "Inference-Header-Content-Length"),
        (body, {**header, "Content-Encoding": "gzip"}, 415, "Content-Encoding"),
    ]:
        found, answer = server.ask("/v2/models/identity/infer", "POST", sent, **headers)
        assert found == status and words in json.loads(answer)["error"]
    assert infer(server, "identity", x=x).tolist() == [[1, None]]
    assert server.ask("/v2/models/identity/versions/2")[0] == 404
    assert server.send("/v2/models/identity/infer")[0].getheader("Allow") == "POST"
