"""PyTorch's side of one case. It does a stage for each line that it reads, and then answers."""

import json
import statistics
import sys
import time
from collections.abc import Callable

import networks
import torch
from torch._inductor.compile_fx import compile_fx

TYPES = {"f32": torch.float32, "tf32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def median_ms(run: Callable[[], float]) -> float:
    deadline = time.perf_counter() + 0.4
    times = [run() for _ in range(5)]
    while time.perf_counter() < deadline:
        times.append(run())
    return statistics.median(times[2:])


def replay_ms(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()
    start.record()
    for _ in range(4):
        graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 4


def measure(forward: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> dict[str, float]:
    """Times a CUDA graph as Lamina's is timed: alone, and from and to pageable memory."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = forward(x)
    pageable_x, pageable_y = x.cpu(), y.cpu()
    pinned_x, pinned_y = pageable_x.pin_memory(), pageable_y.pin_memory()
    pieces = max(1, min(8, len(x) // 8))
    uploads = list(zip(pageable_x.chunk(pieces), pinned_x.chunk(pieces), x.chunk(pieces)))

    def with_copies() -> float:
        began = time.perf_counter()
        for pageable, pinned, resident in uploads:
            resident.copy_(pinned.copy_(pageable), non_blocking=True)
        graph.replay()
        pageable_y.copy_(pinned_y.copy_(y))
        return (time.perf_counter() - began) * 1000

    return {
        "device_ms": median_ms(lambda: replay_ms(graph)),
        "unprofiled_ms": median_ms(with_copies),
    }


def answer(message: object = None) -> None:
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    print(json.dumps(message), flush=True)
    sys.stdin.readline()


@torch.no_grad()  # type: ignore[untyped-decorator, unused-ignore]
def infer(network: torch.nn.Module, x: torch.Tensor, dtype: torch.dtype) -> None:
    layout = {"dtype": dtype, "memory_format": torch.channels_last}
    network.to("cuda", **layout)

    def forward(pictures: torch.Tensor) -> torch.Tensor:
        return network(pictures.to(**layout)).float()

    answer()
    forward(x)  # cuDNN chooses its engines while no other worker does
    answer()
    compiled = torch.compile(forward, options={"freezing": True, "compile_threads": 2})
    compiled(x)
    answer()
    torch.set_num_threads(8)
    answer({"eager": measure(forward, x), "compiled": measure(compiled, x)})


def train(network: torch.nn.Module, x: torch.Tensor, dtype: torch.dtype) -> None:
    """Gives the float32 parameters' gradients, with batch norm on the statistics of the batch."""
    network.to("cuda", memory_format=torch.channels_last).train().requires_grad_()
    dy = torch.randn(len(x), 1000, device="cuda")

    def forward(pictures: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", dtype, enabled=dtype != torch.float32, cache_enabled=False):
            return network(pictures.to(memory_format=torch.channels_last)).float()

    def step(function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        torch.autograd.grad(function(x), list(network.parameters()), dy)

    def measure_step(function: Callable[[torch.Tensor], torch.Tensor]) -> dict[str, float]:
        step(function)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            step(function)
        return {"device_ms": median_ms(lambda: replay_ms(graph))}

    # The workers' activations would not fit on the GPU together, so each waits before it runs.
    def compile_and_wait(graph: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> object:
        compiled = compile_fx(graph, inputs, config_patches={"compile_threads": 2})
        answer()
        return compiled

    torch._functorch.config.force_non_lazy_backward_lowering = True
    torch.cuda.synchronize()
    torch.cuda.set_stream(torch.cuda.Stream())  # the default one cannot be recorded
    answer()
    answer()  # cuDNN chooses its engines in the last stage, when this worker has the GPU to itself
    compiled = torch.compile(forward, backend=compile_and_wait, fullgraph=True)
    answer({"compiled": measure_step(compiled)})


def main(name: str, size: int, batch: int, precision: str, direction: str) -> None:
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    x = torch.randn(batch, 3, size, size, device="cuda")
    (train if direction == "backward" else infer)(networks.seeded(name, size), x, TYPES[precision])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4], sys.argv[5])
