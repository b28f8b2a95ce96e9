"""What the tests of `lockgate-e2b` share."""

import asyncio
import contextlib
import json
import struct
import subprocess

from client_support import command, package_env, require
from harness import DEADLINE_SECONDS

KEY = "e2b_" + "a" * 40
OTHER_KEY = "e2b_" + "b" * 40
STREAM_TYPE = {"Content-Type": "application/connect+json"}
FOR_EVER = "sleep 280"
PAUSED_MIB = 4
# So few that the tests also meet commands which have to do without a long `wait`.
MAX_RUNNING = 6


@contextlib.contextmanager
def server(service, *flags, **env):
    """Yields its URL. With no service, it finds or starts one."""
    connect = ["--connect", service.endpoint] if service else []
    arguments = command("e2b", *connect, "--port", 0, *flags)
    with subprocess.Popen(arguments, env=package_env(**env), stdout=subprocess.PIPE, text=True) as process:
        try:
            word, url = process.stdout.readline().split()
            assert word == "ready" and url.startswith("http://127.0.0.1:")
            yield url
        finally:
            process.terminate()
            process.wait(DEADLINE_SECONDS)


def point_sdk_at(monkeypatch, url):
    monkeypatch.delenv("E2B_DEBUG", raising=False)
    for name, value in {"E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_API_KEY": KEY}.items():
        monkeypatch.setenv(name, value)


def in_async_sandbox(use):
    async def main():
        async with await require("e2b_code_interpreter").AsyncSandbox.create() as sandbox:
            await asyncio.wait_for(use(sandbox), DEADLINE_SECONDS)

    asyncio.run(main())


def headers_of(sandbox):
    return {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": sandbox.traffic_access_token}


def frame(message):
    """One message of a Connect stream."""
    data = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(data)) + data


def unframe(data):
    messages = []
    while data:
        end = 5 + int.from_bytes(data[1:5], "big")
        messages.append(json.loads(data[5:end]))
        data = data[end:]
    return messages
