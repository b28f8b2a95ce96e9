"""Ordinary programs, each with the result that it must give."""

import json

from harness import FIXTURES

CASES = [json.loads(line) for line in (FIXTURES / "everyday.jsonl").read_text().splitlines()]


def assert_case(service, case, **fields):
    reply = service.run(case["code"], timeout=case.get("timeout", 60), **fields)
    seen = {**reply, "stdout_length": len(reply["stdout"]), "error_name": (reply["error"] or {}).get("name")}
    expected = {key: value for key, value in case.items() if key not in ("name", "code", "timeout")}
    assert {key: seen[key] for key in expected} == expected, reply
