"""Pushes the programs of --programs through the pipeline, and checks each result and the audit log."""

import collections
import json
import time

import zmq
from harness import Service, receive
from wire import assert_sound_chain, audit_jobs


def is_right(program, reply):
    wanted = program.get("stdout", reply["stdout"])
    return (reply["status"], reply["stdout"].strip()) == (program["status"], wanted.strip())


def run(sheet, options):
    programs = [json.loads(line) for path in options.programs for line in path.open()]
    with Service() as service:
        source, sink = service.socket(zmq.PUSH, sndhwm=0), service.socket(zmq.PULL)
        start = time.perf_counter()
        for number, program in enumerate(programs):
            source.send_json({"id": str(number), "code": program["code"]})
        replies = {int(reply["id"]): reply for reply in (receive(sink) for _ in programs)}
        seconds = time.perf_counter() - start
        assert_sound_chain(service)
        recorded = {int(job["id"]): (job["code"], job["status"]) for job in audit_jobs(service)}

    statuses = collections.Counter(reply["status"] for reply in replies.values())
    print(f"{len(programs)} programs in {seconds:.1f} s: {dict(statuses)}; the chain is sound")
    wrong = [number for number, program in enumerate(programs) if not is_right(program, replies[number])]
    for number in wrong:
        print(f"line {number + 1}: {replies[number]}")
    sheet.target("wrong results", len(wrong), at_most=0)
    unrecorded = [n for n in replies if recorded.get(n) != (programs[n]["code"], replies[n]["status"])]
    sheet.target("results missing from the log", len(unrecorded), at_most=0)
