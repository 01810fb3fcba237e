"""The usual way to serve a classifier: ONNX Runtime and Pillow behind FastAPI.

python bench/fastapi_peer.py MODEL.onnx THREADS
"""

import io
import socket
import sys
from typing import Any

import numpy as np
import onnxruntime
import uvicorn
from fastapi import FastAPI, Request
from PIL import Image

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)


def prepare(jpeg: bytes) -> Any:
    """As `--preprocess imagenet`."""
    picture = Image.open(io.BytesIO(jpeg)).convert("RGB")
    width, height = (side * 256 // min(picture.size) for side in picture.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    picture = picture.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(picture.crop((left, top, left + 224, top + 224)), np.float32)
    return np.ascontiguousarray(((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)[None])


def application(model: str, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    name = session.get_inputs()[0].name

    # Not on a pool of threads, which would only let runs fight for the cores.
    async def predict(request: Request) -> Any:
        logits = session.run(None, {name: prepare(await request.body())})[0][0]
        scores = np.exp(logits - logits.max())
        best = np.argsort(-scores)[:5]
        classes = [
            {"cat": str(index), "prob": float(scores[index] / scores.sum())} for index in best
        ]
        return {"body": {"predictions": [{"classes": classes}]}}

    app = FastAPI()
    app.post("/services/m/predict")(predict)
    return app


if __name__ == "__main__":
    app = application(sys.argv[1], int(sys.argv[2]))
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.run(app, fd=listener.fileno(), log_level="error", timeout_keep_alive=600)
