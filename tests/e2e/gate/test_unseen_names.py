"""The sandbox's own check of the gate. No known text fools the gate, so these tests stand in for it."""

import json
import socket
import subprocess

import pytest
from audit_sink import Link, encode
from harness import BINARY


@pytest.fixture
def executor(lockgate, scratch):
    """Runs a block on the real executor role, with any list of names as the gate's."""
    settings = json.loads(lockgate("serve", "--check").stdout)
    settings.update(state=str(scratch), scratch=str(scratch), slots=1)
    control, link = Link(), Link()
    command = ["sh", "-c", 'exec "$0" role executor 3<&0 </dev/null', BINARY]

    def run(code, names, module=None):
        job = {"type": "job", "job": 1, "op": "run", "tenant": "local", "profile": "default", "names": names}
        files = [{"name": "module.py", "size": len(module)}] if module else []
        limits = settings["profiles"]["default"]["limits"]
        reply = link.ask({**job, "limits": limits, "files": files}, code, "", *([module] if module else []))
        return reply["result"]["status"], reply["parts"][0]

    with subprocess.Popen(command, stdin=control.far_end):
        try:
            assert control.ask({"type": "configure", "settings": settings})["type"] == "ready"
            attach = encode({"type": "attach", "peer": "scheduler"}, fd_count=1)
            socket.send_fds(control.socket, [attach], [link.far_end.fileno()])
            assert link.receive()["type"] == "slots"
            yield run
        finally:
            for each in (control, link):
                each.far_end.close()
                each.close()


@pytest.mark.parametrize(
    "code", ["print(1)\nhex(1)", "hex\nprint(1)", "print(1)\nx = lambda: hex", "print(1)\nx = 1.0.hex"]
)
def test_a_name_that_the_gate_did_not_see_stops_the_block(executor, code):
    assert executor(code, ["print", "x", "hex"]) == ("ok", b"1\n")
    assert executor(code, ["print", "x"]) == ("rejected", b"")


def test_so_does_one_in_an_uploaded_module(executor):
    assert executor("print(1)", ["print", "hex"], module="hex") == ("ok", b"1\n")
    assert executor("print(1)", ["print"], module="hex") == ("rejected", b"")
