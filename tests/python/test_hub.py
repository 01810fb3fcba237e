"""The hub and `lamina push`. Whatever touches the database runs on SQLite and on PostgreSQL."""

import gzip
import hashlib
import itertools
import json
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException
from urllib.parse import quote

import pytest
from hubs import Hub, private_postgresql
from records import MARKUP, record

RESULTS = "/api/v1/results"


@pytest.fixture(scope="session")
def postgresql():
    with private_postgresql() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "hub.db")
    return request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def execute(request, database):
    """Runs SQL behind the hub's back."""

    def run(sql):
        if "://" in database:
            request.getfixturevalue("postgresql").execute(database, sql)
        else:
            with closing(sqlite3.connect(database)) as connection:
                connection.executescript(sql)

    return run


@pytest.fixture
def hub(command, database):
    with Hub(command, database) as running:
        yield running
    assert running.process.returncode == 0


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "result.json"
    path.write_text(json.dumps(record()))
    return path


def ids(answer):
    return [result["id"] for result in answer["results"]]


def test_pushing_twice_stores_once(cli, hub, file):
    first = cli("push", file, "--to", hub.url)
    (stored,) = ids(hub.get("results"))
    assert first.stdout == f"{hub.url}/results/{stored}\n"
    again = cli("push", file, "--to", hub.url + "/", "--json")
    assert json.loads(again.stdout)["results"] == [
        {"id": stored, "url": first.stdout.strip(), "created": False}
    ]
    # The address follows the content, however that is spelt or sent.
    raw = hub.ask(f"/results/{stored}.json")[1]
    respelt = json.dumps(record(), indent=1, sort_keys=True).replace("\n", "\r\n")
    for body in raw, gzip.compress(raw), respelt.encode("utf-8-sig"):
        status, answer = hub.ask(RESULTS, "POST", body)
        assert (status, ids(json.loads(answer))) == (200, [stored])
    assert hub.push(record(), record()) == [stored, stored]
    assert hub.get("results")["total"] == 1


def test_addresses_are_permanent(hub):
    measured = record() | {"startup": {}}
    del measured["layers"][0]["inputs"]  # an empty list is left out
    text = json.dumps(measured, sort_keys=True, separators=(",", ":"))
    (stored,) = hub.push(measured)
    assert stored == hashlib.sha256(text.encode()).hexdigest()[:32]
    # Stored databases hold these, so no release may work them out differently.
    setup = hub.get(f"results/{stored}")["setup"]
    assert (setup["id"], setup["series"]) == (
        "970eb7409eb3b17a43f4457bcc36aa00",
        "964a87f44679619ad7ab6e4382a72aad",
    )


def test_seeded_runs_are_no_repeats_of_real_ones(hub):
    weights, inputs = record(), record()
    weights["model"]["seeded_layer_count"] = 2
    inputs["settings"]["seeded_inputs"] = True
    hub.push(record(), weights, inputs)
    assert len({setup["details"] for setup in hub.get("ranking?model=net")["setups"]}) == 3


def test_push_says_what_to_do_about_https(cli, file):
    assert "curl" in cli("push", file, "--to", "https://127.0.0.1:0", status=2).stderr


def test_a_measured_profile_comes_back_whole(cli, hub, tmp_path):
    path = tmp_path / "profile.json"
    cli("profile", "zoo:googlenet", "--runs", 1, "--threads", 1, "-o", path)
    url = cli("push", path, "--to", hub.url).stdout.strip()
    stored = url.rpartition("/")[2]
    assert hub.get(f"results/{stored}")["record"] == json.loads(path.read_text())
    assert hub.ask(f"/results/{stored}.json") == (200, path.read_bytes())
    assert ids(json.loads(hub.ask(RESULTS, "POST", path.read_bytes())[1])) == [stored]


def test_a_result_tells_its_set_up_and_no_folder(cli, hub, file):
    private = record()
    private["model"]["file"] = "/home/someone/nets/net.onnx"
    file.write_text(json.dumps(private))
    cli("push", file, "--to", hub.url, "--license", "CC0-1.0", "--model", "renamed")
    (listed,) = hub.get("results")["results"]
    assert (
        listed.items()
        >= {
            "model": "renamed",
            "engine": "Lamina",
            "version": "1.0",
            "machine": "Chip A",
            "batch": 1,
            "license": "CC0-1.0",
            "date": "2025-01-01T12:00:00Z",
            "time_ms": 6.0,
        }.items()
    )
    for stored in listed["id"], *hub.push(private):
        for path in f"{RESULTS}/{stored}", f"/results/{stored}", f"/results/{stored}.html":
            status, body = hub.ask(path)
            assert status == 200
            assert b"net.onnx" in body
            assert b"someone" not in body


def test_a_second_push_may_add_a_licence_but_not_change_it(cli, hub, file):
    push = "push", file, "--to", hub.url
    assert cli(*push).stdout == cli(*push, "--license", "MIT").stdout == cli(*push).stdout
    assert "'MIT'" in cli(*push, "--license", "CC0-1.0", status=2).stderr
    (stored,) = ids(hub.get("results"))
    found = hub.get(f"results/{stored}")
    assert found["result"]["license"] == found["record"]["license"] == "MIT"
    assert found["setup"]["repetitions"] == 1


def test_filters_search_and_pages(hub):
    odd = 'it\'s 100%_"Ünï"\\ ' + MARKUP
    a, b, c, d = hub.push(
        record(day=1), record(day=4, batch=8), record(day=2, cpu="Chip B"), record(day=2, model=odd)
    )
    for query, expected in {
        "": [b, d, c, a],
        "model=net&engine=&search=": [b, c, a],
        "model=net&machine=Chip+B": [c],
        "batch=8": [b],
        "search=TOWER+chip+b": [b, d, c, a],
        f"model={quote(odd)}": [d],
        "search=%25": [d],
        "search=n_t": [],
        "model=%FF": [],
        "model=x'+OR+'1'='1": [],
    }.items():
        answer = hub.get(f"results?{query}")
        assert (ids(answer), answer["total"]) == (expected, len(expected)), query
    first = hub.get("results?limit=2")
    last = hub.get(f"results?limit=2&after={first['next']}")
    assert (ids(first), ids(last), "next" in last) == ([b, d], [c, a], False)
    assert hub.get("choices")["batch"] == [1, 8]


def test_repeated_runs_share_a_line_of_the_ranking(hub):
    slowest = hub.push(record(10, day=1), record(11, day=2), record(15, day=3))[2]
    hub.push(record(16, batch=4), record(5, engine="Other"), record(1, model="another"))
    hub.push(record(1, engine="Cut off") | {"total": {}})
    batched, other, repeated, cut_off = hub.get("ranking?model=net")["setups"]
    assert "expected_ms" not in cut_off
    assert (batched["input_ms"], other["engine"]) == (4, "Other")
    assert (repeated["min_ms"], repeated["max_ms"], repeated["repetitions"]) == (10, 15, 3)
    assert repeated["expected_ms"] == pytest.approx(11.5657, abs=1e-4)

    (upgraded,) = hub.push(record(9, version="2.0", day=9))
    history = hub.get(f"history/{repeated['id']}")
    assert [setup["version"] for setup in history["setups"]] == ["2.0", "1.0"]
    assert [result["time_ms"] for result in history["results"]] == [9, 15, 11, 10]

    for gone in slowest, upgraded:
        assert hub.ask(f"{RESULTS}/{gone}", "DELETE")[0] == 204
        assert hub.ask(f"{RESULTS}/{gone}")[0] == 404
    (left,) = hub.get(f"history/{repeated['id']}")["setups"]
    assert (left["max_ms"], left["repetitions"]) == (11, 2)


def test_results_with_few_or_extreme_figures_are_kept(hub):
    bare = {"format": "lamina-profile", "version": 1, "layers": [{"index": 0, "name": "a\0b"}]}
    records = bare, record(1e17), record(1e-300, day=2), record(model=os.urandom(9000).hex())
    for stored in hub.push(*records):
        setup = hub.get(f"results/{stored}")["setup"]["id"]
        for path in "/", f"/results/{stored}", f"/history/{setup}", "/ranking?model=net":
            assert hub.ask(path)[0] == 200


def test_comparison(hub):
    a, b = hub.push(record(6), record(12, cpu="Chip B"))
    comparison = hub.get(f"compare?results={a},{b}")
    assert comparison["total"]["results"][1]["ratio"] == 2
    assert [group["name"] for group in comparison["layers"]] == ["conv1", "conv2", "pool"]


def test_bad_requests_are_told_why_and_store_nothing(hub):
    half_good = json.dumps([record(), {"format": "lamina-profile", "version": 99}]).encode()
    swelling = record()
    swelling["layers"][0]["type"] = "," * 1_100_000  # the record has it twice
    for method, path, body, status, message in [
        ("POST", "results", json.dumps(swelling).encode(), 400, "too large"),
        ("POST", "results?name=notes.txt", b"hello", 400, "notes.txt"),
        ("POST", "results", b"", 400, "upload"),
        ("POST", "results", half_good, 400, "99"),
        ("POST", "results", b"[" * 100_000, 400, "upload"),
        ("POST", "results", bytes(33 << 20), 413, "over"),
        ("POST", "results?licence=x", json.dumps(record()).encode(), 400, "licence"),
        ("GET", "results?modle=net", None, 400, "modle"),
        ("GET", "results?limit=-1", None, 400, "limit"),
        ("GET", "results?after=0", None, 404, "no result"),
        ("GET", "results/%FF", None, 404, "no result"),
        ("GET", "history/0", None, 404, "no set-up"),
        ("GET", "ranking", None, 400, "model"),
        ("GET", "compare?results=0", None, 400, "2 to 26"),
        ("PUT", "results", None, 405, "GET or POST"),
    ]:
        got, answer = hub.ask(f"/api/v1/{path}", method, body)
        assert got == status, path
        assert message in json.loads(answer)["error"]
    assert hub.get("results") == {"total": 0, "results": []}


def test_every_acknowledged_result_outlives_kill_9(command, database):
    acknowledged = {}
    numbers = itertools.count(1)

    def push_until_killed(hub, enough, goal):
        try:
            while True:
                ms = next(numbers)
                acknowledged[hub.push(record(ms, batch=1 + ms % 3))[0]] = ms
                if len(acknowledged) >= goal:
                    enough.set()
        except (OSError, HTTPException):
            pass
        finally:
            enough.set()

    for goal in 20, 40, 60:
        enough = threading.Event()
        with Hub(command, database) as hub, ThreadPoolExecutor(6) as pool:
            pushers = [pool.submit(push_until_killed, hub, enough, goal) for _ in range(6)]
            enough.wait()
            hub.process.kill()
        assert [pusher.result() for pusher in pushers] == [None] * 6
        assert len(acknowledged) >= goal

    with Hub(command, database) as hub:
        for stored, ms in acknowledged.items():
            assert hub.get(f"results/{stored}")["record"]["total"]["time_ms"] == ms
        listed = hub.get("results?limit=1000")
        assert listed["total"] == len(listed["results"]) >= len(acknowledged)


def test_two_hubs_share_a_database(command, database, hub):
    with Hub(command, database) as second, ThreadPoolExecutor(4) as pool:
        pushes = [(each, record(ms)) for ms in range(1, 21) for each in (hub, second)]
        stored = {pushed for (pushed,) in pool.map(lambda push: push[0].push(push[1]), pushes)}
        assert set(ids(hub.get("results"))) == set(ids(second.get("results"))) == stored
        (setup,) = second.get("ranking?model=net")["setups"]
        assert (setup["min_ms"], setup["max_ms"], setup["repetitions"]) == (1, 20, 20)


def test_an_older_schema_is_migrated_and_a_newer_refused(cli, command, database, execute):
    with Hub(command, database) as hub:
        stored = hub.push(record())
    columns = "series", "model", "engine", "machine", "device", "precision", "batch"
    indexes = "results_by_date", "results_by_setup", *(f"setups_by_{name}" for name in columns)
    drop_indexes = "".join(f"DROP INDEX {name};" for name in indexes)
    execute(drop_indexes + "DELETE FROM migrations WHERE version > 1")
    with Hub(command, database) as hub:
        assert ids(hub.get("results")) == stored
    execute(drop_indexes + "INSERT INTO migrations VALUES (99)")  # fails unless they are back
    assert "version 99" in cli("hub", "--db", database, "--port", 0, status=2).stderr


def test_a_failed_write_leaves_nothing(hub, execute):
    execute("ALTER TABLE records RENAME TO away")
    status, body = hub.ask(RESULTS, "POST", json.dumps(record()).encode())
    assert (status, json.loads(body)) == (503, {"error": "the hub cannot use its database"})
    execute("ALTER TABLE away RENAME TO records")
    assert hub.get("results")["results"] == hub.get("choices")["model"] == []
    assert hub.push(record()) == ids(hub.get("results"))


def test_a_hub_outlives_a_restart_of_postgresql(command, postgresql):
    with Hub(command, postgresql.new_database()) as hub:
        stored = hub.push(record())
        postgresql.control("restart")
        assert ids(hub.get("results")) == stored


def test_other_sites_cannot_write_or_rename_it(command, tmp_path, file):
    with Hub(command, tmp_path / "hub.db") as hub:
        for headers in {"Origin": "http://other.test"}, {"Origin": "null"}, {"Host": "other.test"}:
            assert hub.ask(RESULTS, "POST", file.read_bytes(), **headers)[0] == 403
            assert hub.ask("/", **headers)[0] == 403
        assert hub.get("results")["total"] == 0
        assert hub.ask(RESULTS, "POST", file.read_bytes(), Origin=hub.url)[0] == 201


def test_writing_needs_the_token(cli, command, tmp_path, file):
    with Hub(command, tmp_path / "hub.db", "--token", "secret", "--allow-host", "hub.test") as hub:
        push = "push", file, "--to", hub.url
        assert "LAMINA_TOKEN" in cli(*push, status=2).stderr
        assert "not this server's" in cli(*push, "--token", "wrong", status=2).stderr
        assert hub.get("results")["total"] == 0
        cli(*push, env=os.environ | {"LAMINA_TOKEN": "secret"})
        (stored,) = ids(hub.get("results"))
        assert hub.ask(f"{RESULTS}/{stored}", "DELETE")[0] == 401
        assert hub.ask(f"/results/{stored}", Host="hub.test")[0] == 200


def test_refused_starts_change_no_file_and_show_no_password(cli, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database\n" * 20)
    for arguments, message in [
        (["--host", "0.0.0.0"], "token"),
        (["--allow-host", "hub.test"], "token"),
        (["--db", notes], "not a database"),
        (["--db", tmp_path / "missing" / "hub.db"], "missing"),
        (["--db", "mysql://user:hidden@/db"], "postgresql://"),
        (["--db", f"postgresql://user:hidden@/db?host={tmp_path}"], "cannot use the database"),
        (["--db", "postgresql://user:hidden@[/db"], "expected postgresql://"),
    ]:
        refused = cli("hub", "--port", 0, *arguments, status=2, cwd=tmp_path).stderr
        assert message in refused
        assert "hidden" not in refused
    assert list(tmp_path.iterdir()) == [notes]
    assert notes.read_text() == "not a database\n" * 20
