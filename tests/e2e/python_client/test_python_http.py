"""What only HTTP brings to the client and the real service. The `reached` fixture covers the rest."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import uuid

import pytest
from client_support import ENDLESS, ENDLESS_TIMEOUT, audited, package_env
from harness import DEADLINE_SECONDS, wait_until
from http_peers import Peer, response
from http_service import HttpService, digest, make_certificate
from lockgate import (
    AsyncClient,
    AsyncSandbox,
    AuthenticationError,
    Client,
    InvalidRequest,
    NotAdmitted,
    Sandbox,
    ServiceUnavailable,
)

TOKEN = "lg_" + "a1" * 20


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """With TLS and a token, and small limits."""
    tls = make_certificate(tmp_path_factory.mktemp("tls"))
    tenant = {"tls": tls, "http_tokens": [digest(TOKEN)]}
    with HttpService(tenant=tenant, config={"limits": {"files_mib": 1, "code_kib": 4}}) as service:
        service.ca_file = tls["certificate"]
        service.options = {"token": TOKEN, "ca_file": service.ca_file}
        yield service


def test_https_with_a_token_streams_and_calls_tools(secured):
    pieces = []
    with Sandbox(secured.url.replace("//", f"//any:{TOKEN}@"), ca_file=secured.ca_file) as sandbox:
        sandbox.files.write("data", data := os.urandom(900_000))
        assert sandbox.files.read("data", "bytes") == data
        code = "print(is_even(2), '\\u2028')"
        execution = sandbox.run_code(code, tools={"is_even": lambda n: n % 2 == 0}, on_stdout=pieces.append)
    assert "".join(pieces) == execution.stdout == "True \u2028\n"


def test_each_mistake_in_reaching_it_is_named(secured):
    ca_file = secured.ca_file
    for endpoint, options, kind, words in [
        (secured.url, {"ca_file": ca_file}, AuthenticationError, "needs a token.*LOCKGATE_TOKEN"),
        (secured.url, {"ca_file": ca_file, "token": "wrong"}, AuthenticationError, "not one of the tenant's"),
        (secured.url, {"token": TOKEN}, AuthenticationError, "certificate.*ca_file"),
        (f"{secured.url}/v1", secured.options, ServiceUnavailable, "404.*/v1/run is added"),
        (f"http://{secured.address}", {}, ServiceUnavailable, "https://"),
    ]:
        with pytest.raises(kind, match=words):
            Client(endpoint, connect_timeout=0.2, **options).run_code("1")


def test_what_is_too_large_raises_in_the_caller_or_in_the_block(secured):
    client = Client(secured.url, **secured.options)
    for size in (2 << 20, 12 << 20):
        with pytest.raises(InvalidRequest, match="too large"):
            client.run_code("1", files={"big": bytes(size)})
        error = client.run_code("f()", tools={"f": lambda size=size: "x" * size}).error
        assert error.name == "ToolError" and "too large" in error.value


def test_a_job_is_the_same_over_both_transports(http_service):
    code, options = "import os\nos.urandom(8)", {"id": uuid.uuid4().hex, "files": {"é": b"\xff", "empty": ""}}
    first, second = (
        Client(each).run_code(code, **options) for each in (http_service.url, http_service.endpoint)
    )
    assert first == second


def test_a_job_behind_a_proxy_outlives_a_cut_and_a_timeout_and_runs_once(http_service):
    calls, pieces, id = [], [], uuid.uuid4().hex

    def script(request):
        assert request.line == "POST /sandbox/v1/run HTTP/1.1"
        if request.fields["op"] == "run" and len(proxy.sent("run")) == 2:
            return response("504 Gateway Timeout")
        return request.forward_to(http_service.port)

    def cut():
        calls.append(proxy.cut())
        wait_until(lambda: len(proxy.sent("run")) >= 3)
        return "answer"

    with Peer(script) as proxy:
        code, options = "print('before', flush=True)\nprint(cut())", {"id": id, "on_stdout": pieces.append}
        execution = Client(f"{proxy.url}/sandbox").run_code(code, tools={"cut": cut}, **options)
    assert execution.stdout == "".join(pieces) == "before\nanswer\n"
    assert len(calls) == [job["id"] for job in audited(http_service)].count(id) == 1


def test_a_job_outlives_the_http_role_and_a_quota_or_a_stall_is_reported(serve_http):
    service = serve_http(tenant={"user_quota": {"rate": 0.001, "burst": 1}})
    client = Client(service.url, user="ada", connect_timeout=DEADLINE_SECONDS)
    assert client.run_code("f() or 42", tools={"f": lambda: service.kill_role("http")}).text == "42"
    with pytest.raises(NotAdmitted) as refusal:
        client.run_code("2")
    assert refusal.value.retry_after > 100
    role = service.suspend_role("http")
    try:
        with pytest.raises(ServiceUnavailable, match="stopped answering"):
            Client(service.url, silence_timeout=0.2).status()
    finally:
        os.kill(role, signal.SIGCONT)


FEW_DESCRIPTORS = """
import asyncio, resource
from lockgate import AsyncClient, Client
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
print(sum(int(result.text) for result in Client().map(map(str, range(100)), concurrency=100)))

async def main():
    client = AsyncClient()
    async def inner():
        return (await client.run_code("1")).text
    blocks = [client.run_code("int(inner())", tools={"inner": inner}) for _ in range(33)]
    print(sum(int(execution.text) for execution in await asyncio.gather(*blocks)))
asyncio.run(main())
"""


def test_more_jobs_than_descriptors_all_run_and_their_tools_can_run_code(http_service):
    env = package_env(LOCKGATE_ENDPOINT=http_service.url)
    command = [sys.executable, "-c", FEW_DESCRIPTORS]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
    assert done.stdout.split() == [str(sum(range(100))), "33"], done.stderr


def test_a_caller_that_gives_up_at_any_moment_leaves_no_session_and_no_job(secured):
    async def use():
        async with AsyncSandbox(secured.url, **secured.options) as sandbox:
            job = AsyncClient(secured.url, **secured.options).run_code(ENDLESS, timeout=ENDLESS_TIMEOUT)
            await asyncio.gather(sandbox.run_code(ENDLESS, timeout=ENDLESS_TIMEOUT), job)

    async def main():
        for step in range(25):
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(use(), 0.0002 * 1.27**step)

    def is_idle():
        load = Client(secured.url, **secured.options).status()["load"]
        return load["sessions"] == load["running"] == load["queued"] == 0

    asyncio.run(main())
    wait_until(is_idle, 20)
