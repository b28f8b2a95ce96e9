"""An audit log that a real service of release 0.1.0 wrote is read, verified and added to.

The fixture never changes. Beside the dump of the database it has that service's signed head and signing key,
each request as it was sent with its result (jobs.jsonl), and what that release's `audit` commands printed.
"""

import json
import shutil

import pytest
import zmq
from harness import FIXTURES, receive
from wire import Dealer, push

FIXTURE = FIXTURES / "audit-release-0.1.0"


def read(name):
    return (FIXTURE / name).read_text(encoding="utf-8")


JOBS = {job["result"]["id"]: job for job in map(json.loads, read("jobs.jsonl").splitlines())}
EXPORTED_IDS = [json.loads(line)["id"] for line in read("export.jsonl").splitlines()]


@pytest.fixture
def old_log(sqlite_log):
    folder = sqlite_log.path.parent
    sqlite_log.state.mkdir(mode=0o700)
    folder.mkdir(mode=0o700)
    sqlite_log.sql(read("audit.sql"))
    shutil.copy(FIXTURE / "head.json", folder)
    (folder / "signing.key").write_bytes(bytes.fromhex(read("throwaway-signing-key.hex")))
    return sqlite_log


@pytest.fixture
def resumed(old_log, serve):
    """Today's service on that log."""
    return serve("--slots=1", state=old_log.state)


def against_the_old_head():
    return "--heads", FIXTURE / "head.json", "--key", json.loads(read("head.json"))["key"]


def as_recorded(reply):
    return {**reply, "frames": [frame.decode() for frame in reply["frames"]]}


def send_again(service, job, request=None):
    """On a DEALER, since tools and streams need one."""
    socket = service.socket(zmq.DEALER)
    socket.send_multipart([text.encode() for text in (request or job["request"], *job["frames"])])
    return as_recorded(receive(socket))


def test_it_prints_as_it_did_in_that_release(old_log):
    assert old_log.output("list") == read("list.txt")
    assert old_log.output("export") == read("export.jsonl")
    assert "".join(old_log.output("show", id) for id in EXPORTED_IDS) == read("show.txt")


def test_it_verifies_against_its_head_until_a_record_is_changed(old_log):
    assert old_log.output("verify", *against_the_old_head()).startswith("ok: 55 records of 25 jobs")
    old_log.sql("UPDATE records SET username = 'bob' WHERE username = 'ana'")
    assert old_log.broken(*against_the_old_head()).startswith("BROKEN")


def test_each_old_job_can_be_fetched(resumed):
    for id, job in JOBS.items():
        user = json.loads(job["request"]).get("user")
        assert as_recorded(resumed.request({"op": "fetch", "id": id, "user": user})) == job["result"]


def test_each_old_request_gets_its_stored_result_and_does_not_run_again(old_log, resumed):
    """The log knows a repeat by a digest of the request, so how a request is digested must never change."""
    assert {id: send_again(resumed, job) for id, job in JOBS.items()} == {
        id: job["result"] for id, job in JOBS.items()
    }
    assert old_log.ids() == EXPORTED_IDS


def test_only_the_same_request_counts_as_a_repeat(resumed):
    def outcome(id, **changes):
        fields = {**json.loads(JOBS[id]["request"]), **changes}
        return send_again(resumed, JOBS[id], json.dumps(fields, sort_keys=True, indent=1))["status"]

    assert outcome("env") == outcome("files") == outcome("timeout-5", stream=None) == "ok"
    assert outcome("ok", code="6 * 7") == "invalid"
    assert outcome("env", env={"B": "other", "A": ""}) == "invalid"
    assert outcome("meta", meta=1) == "invalid"
    assert outcome("timeout-5", timeout=6) == "invalid"


def test_only_the_undelivered_result_is_delivered_and_only_once(resumed):
    results = resumed.socket(zmq.PULL)
    assert as_recorded(receive(results)) == JOBS["undelivered"]["result"]
    push(resumed.socket(zmq.PUSH), id="new", code="1")
    assert receive(results)["id"] == "new"


def test_new_jobs_extend_the_old_chain(old_log, resumed):
    dealer = Dealer(resumed)
    assert dealer.ask(id="new", code="6 * 7")["text"] == "42"
    assert dealer.ask(id="new-rejected", code="import subprocess")["status"] == "rejected"
    assert resumed.stop() == 0
    assert old_log.ids() == [*EXPORTED_IDS, "new", "new-rejected"]
    assert old_log.output("export").startswith(read("export.jsonl"))
    assert "of 27 jobs" in old_log.output("verify", *against_the_old_head())
    assert json.loads(old_log.output("head"))["sequence"] > json.loads(read("head.json"))["sequence"]
