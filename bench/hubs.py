"""A hub and a PostgreSQL server of one's own, for the hub's tests and its benchmark."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from servers import Server


class Hub(Server):
    """A running `lamina hub`."""

    def __init__(self, command: Path, database: str | Path, *arguments: str) -> None:
        super().__init__(command, "hub", "--db", database, "--port", "0", *arguments)

    def get(self, path: str) -> Any:
        """The API's answer, which must be a success."""
        status, body = self.ask(f"/api/v1/{path}")
        assert status == 200, body
        return json.loads(body)

    def push(self, *records: Any) -> list[str]:
        """Stores the records in one request, and returns their ids."""
        status, body = self.ask("/api/v1/results", "POST", json.dumps(records).encode())
        assert status in (200, 201), body
        return [result["id"] for result in json.loads(body)["results"]]


class Postgresql:
    """A new cluster, reached only through a socket in its own folder. It never syncs."""

    def __init__(self, folder: Path) -> None:
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.programs = Path(found).resolve().parent
        self.folder = folder
        self.databases = 0
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(folder, self.user)
        self.run("initdb", "--no-sync", "--auth=trust", "--username=hub", "--encoding=UTF8", "data")

    def run(self, program: str, *arguments: str) -> str:
        return subprocess.check_output(
            [self.programs / program, *arguments], cwd=self.folder, user=self.user, text=True
        )

    def control(self, action: str) -> None:
        options = f"-c fsync=off -c listen_addresses= -c unix_socket_directories={self.folder}"
        self.run("pg_ctl", action, "--pgdata=data", "--log=log", f"--options={options}")

    def url(self, database: str) -> str:
        return f"postgresql://hub@/{database}?host={self.folder}"

    def execute(self, url: str, sql: str) -> str:
        return self.run("psql", "--no-psqlrc", "--tuples-only", f"--command={sql}", url)

    def new_database(self) -> str:
        self.databases += 1
        self.execute(self.url("postgres"), f"CREATE DATABASE hub{self.databases}")
        return self.url(f"hub{self.databases}")


@contextmanager
def private_postgresql() -> Iterator[Postgresql]:
    with tempfile.TemporaryDirectory() as folder:
        server = Postgresql(Path(folder))
        server.control("start")
        try:
            yield server
        finally:
            server.control("stop")
