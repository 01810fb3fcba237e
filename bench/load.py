"""Puts load on an HTTP server on loopback, with little work of its own."""

import asyncio
import itertools
import re
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

LENGTH = re.compile(rb"\ncontent-length: (\d+)", re.IGNORECASE)
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def post(path: str, body: bytes, headers: str = "") -> bytes:
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
    )
    return head.encode() + body


@dataclass
class Outcome:
    """The milliseconds of each answer by its status, and the seconds of all together."""

    times: dict[int, list[float]] = field(default_factory=dict)
    seconds: float = 0

    def rate(self, status: int = 200) -> float:
        return len(self.times.get(status, [])) / self.seconds

    def percentile(self, percent: float) -> float:
        return float(np.percentile(self.times[200], percent))

    async def exchange(self, connection: Connection, request: bytes) -> None:
        reader, writer = connection
        start = time.perf_counter()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(LENGTH.findall(head)[0]))
        self.times.setdefault(int(head[9:12]), []).append(1e3 * (time.perf_counter() - start))


def closed_loop(
    ports: list[int], requests: Sequence[bytes], clients: int, count: int, outcome: Outcome
) -> None:
    """Each client sends its next request when it has its answer, until `count` are sent."""
    pending = itertools.islice(itertools.cycle(requests), count)

    async def client(port: int) -> None:
        connection = await asyncio.open_connection("127.0.0.1", port)
        for request in pending:
            await outcome.exchange(connection, request)
        connection[1].close()

    async def run() -> None:
        await asyncio.gather(*(client(ports[index % len(ports)]) for index in range(clients)))

    start = time.perf_counter()
    asyncio.run(run())
    outcome.seconds += time.perf_counter() - start


def open_loop(port: int, requests: Sequence[bytes], rate: float, seconds: float) -> Outcome:
    """Sends so many requests a second, whether or not they are answered."""
    outcome = Outcome()
    free: list[Connection] = []

    async def send(request: bytes) -> None:
        connection = free.pop() if free else await asyncio.open_connection("127.0.0.1", port)
        await outcome.exchange(connection, request)
        free.append(connection)

    async def run() -> None:
        tasks = []
        for index, request in zip(range(int(rate * seconds)), itertools.cycle(requests)):
            if (early := start + index / rate - time.perf_counter()) > 0:
                await asyncio.sleep(early)
            tasks.append(asyncio.create_task(send(request)))
        await asyncio.gather(*tasks)
        for _, writer in free:
            writer.close()

    start = time.perf_counter()
    asyncio.run(run())
    outcome.seconds = time.perf_counter() - start
    return outcome


def round_trips(
    port: int, request: bytes, count: int, warm: Callable[[], object] = list
) -> list[float]:
    """The milliseconds of requests in a row on one plain socket, which adds least of its own.

    A few come first that are not counted, and then `warm` is called.
    """
    times = []
    with socket.create_connection(("127.0.0.1", port)) as client, client.makefile("rb") as answers:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for index in range(-10, count):
            if index == 0:
                warm()
            start = time.perf_counter()
            client.sendall(request)
            head = b"".join(iter(answers.readline, b"\r\n"))
            answers.read(int(LENGTH.findall(head)[0]))
            times.append(1e3 * (time.perf_counter() - start))
            assert head[9:12] == b"200", head[:200]
    return times[-count:]
