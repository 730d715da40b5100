"""The editor's server, over HTTP on loopback: its guards, its files and its workers."""

import base64
import http.client
import json
import os

import psutil
import pytest
from served import serving

import sojourn
from sojourn import editing
from sojourn.editor import workers
from sojourn.editor.guards import MAX_REQUEST_BYTES
from sojourn.editor.server import Editor
from sojourn.editor.wire import MAX_BRACKETS

SPARE = sojourn.example_text("spare")
SECRET = "confidential"


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    outer = tmp_path_factory.mktemp("outer")
    folder = outer / "opened"
    folder.mkdir()
    (outer / "private.yaml").write_text(f"nodes: {{{SECRET}: {{states: [a], rates: []}}}}")
    (outer / "private.csv").write_text(f"time,A\n1,{SECRET}\n")
    (folder / "link.yaml").symlink_to(outer / "private.yaml")
    (folder / "way_out").symlink_to(outer)
    (folder / "relay.yaml").write_text("model: ../private.yaml")
    os.mkfifo(folder / "pipe.yaml")
    with serving(folder) as served:
        yield served


def send(editor, route, message=None, *, body=None, method="POST", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", editor.port, timeout=120)
    headers = {"Authorization": f"Bearer {editor.keys.token}"} | {k.replace("_", "-"): v for k, v in headers.items()}
    connection.request(method, route, json.dumps(message or {}) if body is None else body, headers)
    return connection.getresponse()


def call(editor, name, /, **message):
    response = send(editor, f"/call/{name}", message)
    return response.status, json.load(response)


def job(editor, name, document, **more):
    lines = send(editor, f"/job/{name}", {"path": "", "document": document, "revision": os.urandom(8).hex(), **more})
    return [json.loads(line) for line in lines]


def test_it_listens_on_loopback_only(editor):
    assert editor.socket.getsockname()[0] == "127.0.0.1"


def test_a_second_editor_of_a_folder_finds_another_port(tmp_path):
    first, second = Editor(tmp_path), Editor(tmp_path)
    with first.socket, second.socket:
        assert first.port != second.port


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer guessé"}, 401),
        ({"Host": "rebound.example"}, 421),
        ({"Host": "127.0.0.1:1"}, 421),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content_Length": str(MAX_REQUEST_BYTES + 1)}, 413),
        ({"Transfer_Encoding": "chunked"}, 411),
    ],
)
def test_guards(editor, headers, status):
    assert send(editor, "/call/start", body="" if status == 411 else "{}", **headers).status == status


def test_the_ticket_in_the_browsers_command_line_works_once(editor):
    ticket = editor.address(once=True).split("#")[1]
    assert [send(editor, "/call/start", Authorization=f"Bearer {ticket}").status for _ in range(2)] == [200, 401]


def test_without_the_token_only_the_editors_own_files_are_served(editor):
    page = send(editor, "/", method="GET", body="", Authorization="")
    assert page.status == 200 and editor.keys.token.encode() not in page.read()
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    for route in ("/call/start", "/../server.py", "/%2e%2e/server.py", "/relay.yaml"):
        assert send(editor, route, method="GET", body="", Authorization="").status in (404, 405)


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("/call/parse", "[" * 100_000, 400),
        ("/call/text", '{"text": "", "document": ' + '{"a": ' * 50 + "1" + "}" * 51, 400),
        ("/call/parse", '{"text": 1}', 400),
        ("/call/parse", '{"text": {"$pairs": 1}}', 400),
        ("/call/open", "{}", 400),
        ("/call/__init__", "{}", 404),
        ("/job/mro", "{}", 404),
    ],
    ids=range(7),
)
def test_a_malformed_request_is_refused(editor, route, body, status):
    response = send(editor, route, body=body)
    assert response.status == status and json.load(response)["message"]


@pytest.mark.parametrize("path", ["../private.yaml", "link.yaml", "way_out/private.yaml", "{outer}/private.yaml"])
def test_no_file_outside_the_folder(editor, path):
    outer = editor.folder.root.parent
    path, before = path.format(outer=outer), (outer / "private.yaml").read_text()
    assert call(editor, "open", path=path)[0] == 403
    assert call(editor, "versions", path=path, linked=[])[0] == 403
    assert call(editor, "files", folder=os.path.dirname(path) or "..")[0] == 403
    assert call(editor, "save", path=path, version="", text="a: b", document=None)[0] == 403
    assert (outer / "private.yaml").read_text() == before


@pytest.mark.parametrize(
    "document",
    [
        {"model": "../private.yaml"},
        {"model": "link.yaml"},
        {"model": "relay.yaml"},
        {"model": "../missing.dft"},
        {**editing.parse(SPARE), "evidence": "../private.csv"},
        {**editing.parse(SPARE), "evidence": {"table": "way_out/private.csv"}},
    ],
)
def test_a_study_cannot_name_a_file_outside_the_folder(editor, document):
    for reply in (call(editor, "check", path="", document=document), job(editor, "report", document)):
        assert "outside the opened folder" in str(reply) and SECRET not in str(reply)


def test_an_uploaded_table_reaches_no_other_file(editor):
    content, private = base64.b64encode(b"time,A\n1,up\n").decode(), str(editor.folder.root.parent / "private.yaml")
    assert call(editor, "table", model={}, name="../log.csv", content=content, layout={})[0] == 403
    _, reply = call(editor, "table", model={"model": private}, name="log.csv", content=content, layout={})
    assert "outside the opened folder" in reply["message"]


def test_a_listing_leaves_out_links_that_lead_out_and_a_pipe_is_not_read(editor):
    listing = call(editor, "files", folder="")[1]
    assert "relay.yaml" in listing["files"] and not {"link.yaml", "way_out"} & {*listing["files"], *listing["folders"]}
    assert "not an ordinary file" in call(editor, "open", path="pipe.yaml")[1]["message"]


@pytest.mark.parametrize("name", ["m.net", "m.PNPRO", "m.pnml", "m.causalhub.json", "m.pyctbn.json"])
def test_a_model_in_another_format_opens_as_a_new_study(editor, name):
    sojourn.example("logbook").network.save(editor.folder.root / name)
    opened = call(editor, "open", path=name)[1]
    assert opened["path"].endswith(".yaml") and not opened["version"]
    checked = call(editor, "check", path=opened["path"], document=opened["document"])[1]
    assert not checked["faults"] and "Bearing" in str(checked["model"])


def test_saving_never_replaces_what_the_user_has_not_seen(editor):
    path = editor.folder.root / "mine.yaml"
    path.write_text(SPARE)
    seen = call(editor, "open", path="mine.yaml")[1]
    path.write_text(theirs := SPARE.replace("0.99", "0.98"))
    for version in (seen["version"], ""):
        assert call(editor, "save", path="mine.yaml", version=version, text="a: b", document=None)[0] == 409
    assert path.read_text() == theirs
    assert call(editor, "save", path="run.sh", version="", text="a: b", document=None)[0] == 400


def test_a_failed_save_leaves_the_file_whole(editor, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := editor.folder.root / "whole.yaml").write_text(SPARE)
    version = call(editor, "open", path="whole.yaml")[1]["version"]
    monkeypatch.setattr(os, "fsync", full)
    status, reply = call(editor, "save", path="whole.yaml", version=version, text="a: b", document=None)
    assert (status, reply["message"]) == (400, "cannot write whole.yaml: No space left on device")
    assert path.read_text() == SPARE


def start_endless_job(editor):
    questions = [{"probability": "A == up", "at": {"from": "0", "to": "1e6", "points": "20000"}}] * 20_000
    message = {"path": "", "document": editing.parse(SPARE), "revision": "", "questions": questions, "glances": 0}
    lines = send(editor, "/job/ask", message, Connection="close")
    assert lines.readline()
    return lines


@pytest.mark.parametrize("grace", [100, 0], ids=["when asked", "by force"])
def test_a_job_stops_when_its_reader_leaves(editor, monkeypatch, grace):
    monkeypatch.setattr(workers, "GRACE_SECONDS", grace)
    for _ in range(workers.COUNT + 1):  # The last would never start if the others kept their workers.
        start_endless_job(editor).close()


def test_a_dead_worker_is_reported_and_replaced(tmp_path):
    question = {"questions": [{"probability": "A == up", "at": "500000"}], "glances": 0}
    with serving(tmp_path) as editor:
        with start_endless_job(editor) as lines:
            for process in list(editor.workers.processes):
                psutil.Process(process.pid).kill()
            assert b"stopped unexpectedly" in lines.read()
        replies = [job(editor, "ask", editing.parse(SPARE), **question)[-1] for _ in range(workers.COUNT + 1)]
    assert replies[-1]["answer"]["value"] == [pytest.approx(0.521174, abs=1e-6)]


@pytest.mark.parametrize("kind", ["probability", "reach"])
def test_an_answer_past_the_limit_is_refused_before_it_is_computed(editor, kind):
    times = {"from": "0", "to": "1e5", "points": "200000"}
    question = {kind: "A == down", "sensitivity": "all"} | (
        {"during": ["0", times]} if kind == "reach" else {"at": times}
    )
    *_, result = job(editor, "ask", editing.parse(SPARE), questions=[question], glances=0)
    assert "up to 200,000 numbers" in result["failure"]


def test_a_request_of_countless_lists_is_refused(editor):
    response = send(editor, "/call/parse", body='{"text": [' + "[]," * MAX_BRACKETS + "[]]}")
    assert response.status == 413 and "brackets" in json.load(response)["message"]
