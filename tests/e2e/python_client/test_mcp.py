"""`lockgate-mcp` over stdio, through the official client."""

import asyncio
import base64
import os
import re
import shlex
import subprocess

import pytest
from client_support import (
    CORRECTED,
    ENDLESS,
    ENDLESS_TIMEOUT,
    PACKAGE,
    RED_PLOT,
    REJECTED,
    assert_red_plot,
    audited,
    command,
    package_env,
    require,
    run_example,
)
from harness import DEADLINE_SECONDS, ROOT, wait_until

mcp = require("mcp")
portals = require("anyio.from_thread")


def client_of(service, *flags, **options):
    program, *arguments = command("mcp", "--connect", service.endpoint, *flags)
    parameters = mcp.StdioServerParameters(command=program, args=arguments, env=package_env())
    return mcp.Client(parameters, read_timeout_seconds=DEADLINE_SECONDS, **options)


class Host:
    """Lets plain tests share one client, since the server is slow to import."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def start(self, tool, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, **arguments):
        return self.start(tool, **arguments).result()

    def text(self, tool, *, fails=False, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error == fails, result
        return result.content[0].text


@pytest.fixture(scope="module")
def host(service):
    with (
        portals.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(client_of(service, "--user", "mcp-user")) as client,
    ):
        yield Host(portal, client)


def test_the_documented_example(service, scratch, monkeypatch):
    script = scratch / "lockgate-mcp"
    program = ["env", f"PYTHONPATH={PACKAGE / 'src'}", *command("mcp", "--connect", service.endpoint)]
    script.write_text(f"#!/bin/sh\nexec {shlex.join(program)}\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{scratch}:{os.environ['PATH']}")
    assert run_example("MCP")["result"].content[0].text == "42"


def test_a_rejected_block_then_a_corrected_one(host, assert_explains_rejection):
    assert_explains_rejection(host.text("run_python", code=REJECTED, fails=True))
    assert host.text("run_python", code=CORRECTED) == "42"


def test_every_tool_is_described(host):
    tools = {tool.name: tool for tool in host.portal.call(host.client.list_tools).tools}
    assert sorted(tools) == ["list_files", "read_file", "reset_session", "run_python", "write_file"]
    assert all(tool.description for tool in tools.values())
    assert tools["run_python"].input_schema["required"] == ["code"]


def test_sessions_keep_their_own_variables_until_reset(host):
    host.text("run_python", code="x = 42", session="a")
    assert host.text("run_python", code="x", session="a") == "42"
    assert "NameError" in host.text("run_python", code="x", session="b", fails=True)
    host.text("reset_session", session="a")
    assert "NameError" in host.text("run_python", code="x", session="a", fails=True)


def test_a_figure_and_a_saved_picture_are_images(host):
    code = RED_PLOT.replace("plt.show()", "plt.savefig('plot.png')")
    figure = host.call("run_python", code=code, timeout=DEADLINE_SECONDS).content[1]
    (saved,) = host.call("read_file", path="plot.png").content
    for image in (figure, saved):
        assert (image.type, image.mime_type) == ("image", "image/png")
        assert_red_plot(image.data)


def test_files(host):
    def text(tool, **arguments):
        return host.text(tool, session="files", **arguments)

    binary = base64.b64encode(b"\xff\x00").decode()
    text("write_file", path="in/a.json", content='{"é": null}')
    text("write_file", path="b", content=binary, encoding="base64")
    assert text("read_file", path="in/a.json") == '{"é": null}'
    assert text("read_file", path="b", encoding="base64") == binary
    assert text("list_files") == "b (2 bytes)\nin/"
    assert "base64" in text("read_file", path="b", fails=True)
    assert "absent" in text("read_file", path="absent", fails=True)
    assert "not base64" in text("write_file", path="c", content="!", encoding="base64", fails=True)


@pytest.mark.parametrize("code", ["[1, 2]", "None", '{"a": 1}'])
def test_code_that_looks_like_json_is_still_code(host, code):
    expected = {"None": "The code ran and printed nothing.", '{"a": 1}': "{'a': 1}"}.get(code, code)
    assert host.text("run_python", code=code) == expected


def test_cancelling_a_call_interrupts_the_block_and_keeps_the_session(service, host):
    def statuses():
        return [
            job["status"] for job in audited(service) if job["code"] == code and job["user"] == "mcp-user"
        ]

    code = ENDLESS + "  # by MCP"
    host.text("run_python", code="kept = 42")
    running = host.start("run_python", code=code, timeout=ENDLESS_TIMEOUT)
    wait_until(statuses)
    running.cancel()
    assert host.text("run_python", code="kept") == "42"
    assert statuses() == ["cancelled"]


def test_a_host_with_the_older_handshake_works_and_its_sessions_end_with_it(service):
    async def main():
        async with client_of(service, "--user", "older-host", mode="legacy") as client:
            return await client.call_tool("run_python", {"code": CORRECTED})

    assert asyncio.run(main()).content[0].text == "42"
    assert [job["op"] for job in audited(service) if job["user"] == "older-host"] == ["open", "run", "close"]


def test_a_service_that_is_down_is_one_line_at_the_start(scratch):
    arguments = command("mcp", "--connect", f"ipc://{scratch}/absent")
    done = subprocess.run(
        arguments, env=package_env(), input="", capture_output=True, text=True, timeout=DEADLINE_SECONDS
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "not running" in done.stderr


@pytest.fixture(scope="module")
def coder(workspace_service):
    with (
        portals.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(client_of(workspace_service)) as client,
    ):
        yield Host(portal, client)


def test_a_workspace_has_the_documented_tools(coder):
    tools = {tool.name: tool for tool in coder.portal.call(coder.client.list_tools).tools}
    page = (ROOT / "docs/integrations.md").read_text().partition("\n## MCP\n")[2]
    rows = "".join(line.split(" | ")[0] for line in page.splitlines() if line.startswith("| `"))
    documented = {name: re.findall(r"\w+", words) for name, words in re.findall(r"`(\w+)\((.*?)\)`", rows)}
    assert {
        name: [word for word in tool.input_schema["properties"] if word != "session"]
        for name, tool in tools.items()
    } == documented
    assert all(tool.description and "session" in tool.input_schema["properties"] for tool in tools.values())
    assert "no shell" not in tools["run_python"].description


def test_a_model_runs_commands_and_processes(coder):
    assert coder.text("run_shell", command="pwd; cat", cwd="/tmp", stdin='{"a": 1}') == '/tmp\n{"a": 1}'
    failed = coder.text("run_shell", command="echo why >&2; exit 7", fails=True)
    assert failed == "why\nThe exit code was 7."
    assert "Started process 1" in coder.text("start_process", command="cat; sleep 200")
    coder.text("send_input", process=1, text="[1]\n", close=True)
    assert coder.text("wait_process", process=1, until="output") == "[1]\nThe process is still running."
    waiting = coder.start("wait_process", process=1, timeout=200)
    assert coder.text("list_processes") == "1: running: 'cat; sleep 200'"
    coder.text("signal_process", process=1)
    assert waiting.result().content[0].text.endswith("The process exited with code 143.")
    assert "no process 1" in coder.text("wait_process", process=1, session="other", fails=True)
    assert "SyntaxError" in coder.text("start_process", command="if true; then", fails=True)


def test_a_model_is_told_of_a_restart_and_keeps_its_files(coder):
    coder.text("run_python", code="x = open('kept', 'w').write('yes')")
    assert "was restarted" in coder.text("restart_python")
    assert "NameError" in coder.text("run_python", code="x", fails=True)
    assert "was restarted" in coder.text("run_python", code="import os; os._exit(1)", fails=True)
    assert coder.text("read_file", path="kept") == "yes"


def test_a_model_arranges_files_and_pages_through_a_folder(coder):
    def text(tool, **arguments):
        return coder.text(tool, session="files", **arguments)

    text("write_file", path="broken.py", content="def (")
    text("make_folder", path="src")
    text("rename_file", path="broken.py", to="src/a.py")
    text("chmod_file", path="src/a.py", mode="755")
    text("make_link", path="src/b.py", target="a.py")
    assert text("stat_file", path="src/a.py") == "src/a.py: file, 5 bytes, mode 755"
    assert text("list_files", depth=2) == "src/\nsrc/a.py (5 bytes)\nsrc/b.py -> a.py"
    text("remove_file", path="src")
    text("run_shell", command="touch {1000..2001}")
    assert text("list_files").endswith(
        "\n1999 (0 bytes)\nThere are more. To go on, give this as `after`: 1999"
    )
    assert text("list_files", after="1999") == "2000 (0 bytes)\n2001 (0 bytes)"


def test_the_workspace_flag_refuses_another_profile_at_the_start(service):
    arguments = command("mcp", "--connect", service.endpoint, "--workspace")
    done = subprocess.run(
        arguments, env=package_env(), input="", capture_output=True, text=True, timeout=DEADLINE_SECONDS
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "not a workspace" in done.stderr


def test_a_tilde_is_the_working_folder(coder):
    coder.text("write_file", path="~/src/a", content="found", session="tilde")
    assert coder.text("run_shell", command="cat a ~/src/a", cwd="~/src", session="tilde") == "foundfound"
    assert coder.text("list_files", path="~", session="tilde") == "src/"
