"""A server of one's own, for tests and benchmarks."""

import json
import re
import subprocess
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any, TypeVar

Running = TypeVar("Running", bound="Server")


class Server:
    """A running program that prints its address, with a free loopback port, as its first line."""

    def __init__(self, *arguments: object, **options: Any) -> None:
        self.process = subprocess.Popen(
            list(map(str, arguments)), stdout=subprocess.PIPE, text=True, **options
        )
        assert self.process.stdout
        self.port = int(self.process.stdout.readline().rpartition(":")[2])
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self: Running) -> Running:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> str | None:
        """Sends SIGTERM, waits for the end, and returns standard error if it is piped."""
        self.process.terminate()
        errors: str | None = self.process.communicate()[1]
        return errors

    def send(
        self, path: str, method: str = "GET", body: bytes | None = None, **headers: str
    ) -> tuple[HTTPResponse, bytes]:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response, response.read()
        finally:
            connection.close()

    def ask(
        self, path: str, method: str = "GET", body: bytes | None = None, **headers: str
    ) -> tuple[int, bytes]:
        response, content = self.send(path, method, body, **headers)
        return response.status, content

    def resident_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmRSS:\s*(\d+)", status)[0])


class ModelServer(Server):
    """A running `lamina serve`."""

    def __init__(self, command: Path, *arguments: object, port: int = 0, **options: Any) -> None:
        super().__init__(command, "serve", *arguments, "--port", port, **options)

    def call(self, method: str, path: str, body: Any = None, status: int | None = None) -> Any:
        """Sends and returns JSON. The answer must have that status, or else be a success."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        found, content = self.ask(path, method, body)
        assert found == status if status else found < 300, content
        return json.loads(content)
