"""The sandbox's own check of the gate. No known text fools the gate, so these tests stand in for it."""

import contextlib

import pytest
from role_process import Link, execution_settings, start_execution


@pytest.fixture(params=["list", "part"])
def executor(scratch, request):
    """Runs a block on the real executor and launcher, with any list of names as the gate's."""
    settings = execution_settings(scratch)
    link = Link()

    def run(code, names, module=None):
        job = {"type": "job", "job": 1, "op": "run", "tenant": "local", "profile": "default", "names": names}
        parts = [code, "", *([module] if module else [])]
        if request.param == "part":
            job["names"] = []
            parts.append(" ".join(names))
        files = [{"name": "module.py", "size": len(module)}] if module else []
        limits = settings["profiles"]["default"]["limits"]
        reply = link.ask({**job, "limits": limits, "files": files}, *parts)
        while reply["type"] in ("memory", "activity"):
            reply = link.receive()
        return reply["result"]["status"], reply["parts"][0]

    with contextlib.ExitStack() as stack:
        stack.callback(link.close)
        start_execution(stack, settings).attach_socket("scheduler", link.far_end)
        assert link.receive()["type"] == "slots"
        yield run


@pytest.mark.parametrize(
    "code", ["print(1)\nhex(1)", "hex\nprint(1)", "print(1)\nx = lambda: hex", "print(1)\nx = 1.0.hex"]
)
def test_a_name_that_the_gate_did_not_see_stops_the_block(executor, code):
    assert executor(code, ["print", "x", "hex"]) == ("ok", b"1\n")
    assert executor(code, ["print", "x"]) == ("rejected", b"")


def test_so_does_one_in_an_uploaded_module(executor):
    assert executor("print(1)", ["print", "hex"], module="hex") == ("ok", b"1\n")
    assert executor("print(1)", ["print"], module="hex") == ("rejected", b"")
