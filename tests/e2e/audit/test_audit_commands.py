"""`audit list`, `show`, `export` and `report`."""

import datetime
import itertools
import json
import random
import subprocess
import unicodedata
from html.parser import HTMLParser

import pytest
from audit_sink import admission, ending
from harness import BINARY, DEADLINE_SECONDS, run_lockgate

HOSTILE = (
    "\x1b]0;title\x07\x1b[2J\r\x9b31m\x7f\x85\u2028\u202e</pre></td><script>alert(1)</script><img src=x>\"'"
)
SOCKET = {"kind": "syscall", "name": "socket", "count": 2}


def finding(rule, action="warn", **fields):
    return {
        "rule": rule,
        "action": action,
        "line": 2,
        "column": 5,
        "message": f"No {rule}.",
        "hint": "",
        **fields,
    }


def record_many(sink, count, chance):
    admits = [
        admission(
            str(number),
            tenant=chance.choices(["red", "blue", "rare"], [60, 39, 1])[0],
            user=chance.choice(["", "ann", "bob"]),
            session=chance.choice(["", "s1"]),
            findings=[finding(rule) for rule in chance.choices(["eval", "shell"], k=chance.randrange(3))],
        )
        for number in range(count)
    ]
    for start in range(0, count, 100):
        batch = admits[start : start + 100]
        sink.together(batch)
        sink.together(
            [ending(admit[0], chance.choice(["ok", "ok", "error", "timeout"])) for admit in batch[1:]]
        )


def test_every_mix_of_filters_finds_what_a_plain_scan_finds(audit_log):
    chance = random.Random(3)
    record_many(audit_log.sink(), 700, chance)
    jobs = audit_log.export()
    assert sorted(int(job["id"]) for job in jobs) == list(range(700))
    for tenant in "red", "blue", "rare":  # tenants take turns, and each keeps its order
        ids = [int(job["id"]) for job in jobs if job["tenant"] == tenant]
        assert ids == sorted(ids)
    filters = {
        "tenant": (["red", "rare", "nobody"], lambda job, value: job["tenant"] == value),
        "user": (["ann", ""], lambda job, value: (job["user"] or "") == value),
        "session": (["s1"], lambda job, value: job["session"] == value),
        "status": (["ok", "error", "running"], lambda job, value: job["status"] == value),
        "rule": (["eval"], lambda job, value: any(found["rule"] == value for found in job["findings"])),
        "since": ([jobs[100]["time"], jobs[690]["time"]], lambda job, value: job["time"] >= value),
        "until": ([jobs[695]["time"]], lambda job, value: job["time"] < value),
    }
    mixes = [{name: value} for name, (values, _) in filters.items() for value in values]
    for names in [*itertools.combinations(filters, 2), tuple(filters)]:
        mixes.append({name: chance.choice(filters[name][0]) for name in names})

    for mix in mixes:
        wanted = [
            job["id"] for job in jobs if all(filters[name][1](job, value) for name, value in mix.items())
        ]
        limit = chance.choice([0, 7, 300])
        flags = [f"--{name}={value}" for name, value in mix.items()]
        assert audit_log.ids(*flags, "--limit", limit) == wanted[-limit:], mix


def test_list_is_a_table_of_the_latest_jobs(sqlite_log):
    sink = sqlite_log.sink()
    sink.together([admission(str(number)) for number in range(60)])
    findings = [finding("eval"), finding("shell"), finding("eval")]
    sink.job("last", "\nimport os\nos.system('x')", user="山田", status="rejected", findings=findings)
    done = sqlite_log.audit("list")
    titles, *rows = done.stdout.splitlines()

    assert titles.split() == ["NUMBER", "TIME", "TENANT", "USER", "ID", "STATUS", "RULES", "CODE"]
    assert rows[-1].split()[2:] == ["local", "山田", "last", "rejected", "eval+1", "import", "os", "..."]
    assert rows[-1].index("last") + len("山田") == titles.index("ID")
    assert len(rows) == 50
    assert "--limit 0" in done.stderr


def test_times_can_be_written_in_several_ways(sqlite_log):
    sqlite_log.sink().job("a")
    time = datetime.datetime.fromisoformat(sqlite_log.export()[0]["time"].replace("Z", "+00:00"))
    east = time.astimezone(datetime.timezone(datetime.timedelta(hours=5, minutes=30)))
    for before in (
        "1h",
        "0.5d",
        f"{time:%F}",
        f"{time:%F %H:%M}",
        east.isoformat(),
        "1900-01-01",
        "9" * 30 + "w",
    ):
        assert (sqlite_log.ids("--since", before), sqlite_log.ids("--until", before)) == (["a"], []), before
    assert sqlite_log.ids("--since", (east + datetime.timedelta(microseconds=1)).isoformat()) == []


def test_follow_prints_each_job_once_as_it_finishes(audit_log):
    sink = audit_log.sink()
    sink.job("past", user="ann")
    slow = sink.admit("slow", user="ann")
    command = [BINARY, "audit", "list", "--follow", "--json", "--user=ann", "--state", audit_log.state]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        try:
            lines = (json.loads(line) for line in follower.stdout)
            assert next(lines)["id"] == "past"
            sink.job("other", user="bob")
            sink.job("quick", user="ann")
            assert next(lines)["id"] == "quick"
            sink.finish(slow, "error")
            sink.stop()
            audit_log.sink().job("restarted", user="ann")
            assert [(job["id"], job["status"]) for job in itertools.islice(lines, 2)] == [
                ("slow", "error"),
                ("restarted", "ok"),
            ]
            follower.stdout.close()
            follower.wait(DEADLINE_SECONDS)
        finally:
            follower.kill()


def record_eventful_job(sink, text):
    admit = sink.admit(
        f"id{text}",
        f"import helper\rprint(2) #{text}\r\nthird()",
        json.dumps({"stage": text}),
        f"def f(): ...#{text}",
        user=f"ann{text}",
        sources=[f"helper{text}.py"],
        request={"env": [f"TOKEN{text}"]},
        findings=[finding(f"net{text}")],
    )
    sink.note(admit, 1, "tool_call", {"name": "lookup", "args": [text]})
    sink.finish(
        admit,
        "error",
        b"\x89PNG\0",
        stdout=f"out{text}\nStatus    ok",
        stderr=f"err{text}",
        error={"name": "PermissionError", "value": f"denied{text}", "traceback": f"Traceback{text}"},
        denials=[{**SOCKET, "name": f"socket{text}"}],
        egress=[{"host": f"example.org{text}", "port": 443, "allowed": False}],
        files=[{"name": f"plot{text}.png", "size": 5}],
        results=[{"main": True, "data": {f"image/png{text}": "AAAA"}}],
    )


def test_show_prints_all_that_is_known_of_a_job(audit_log):
    sink = audit_log.sink()
    record_eventful_job(sink, "")
    shown = audit_log.output("show", "id")
    for expected in [
        "User      ann\n",
        "Status    error\n",
        'env=["TOKEN"]',
        "   1 | import helper\n   2 | print(2) #\n   3 | third()\n",
        "Uploaded helper.py\n   1 | def f()",
        "2:5  warn  net  No net.",
        "kind=syscall  name=socket  count=2",
        'tool_call  {"name": "lookup"',
        "host=example.org  port=443  allowed=false",
        "Stdout\n  | out\n  | Status    ok\n",
        "PermissionError: denied",
        "name=plot.png  size=5",
    ]:
        assert expected in shown
    assert audit_log.output("show") == audit_log.output("show", "--number", 1) == shown
    assert audit_log.output("show", "id", "--json") == audit_log.output("export")
    assert audit_log.audit("show", "id", "--file", "plot.png", text=False).stdout == b"\x89PNG\0"
    assert (
        audit_log.audit("show", "id", "--code", text=False).stdout == b"import helper\rprint(2) #\r\nthird()"
    )

    sink.job("id", user="bob")
    assert audit_log.output("show", "id").count("Id        id\n") == 2
    assert "both have this id" in audit_log.audit("show", "id", "--code").stderr
    assert audit_log.output("show", "id", "--code", "--user", "bob") == "print(1)"
    assert audit_log.audit("show", "missing").returncode == 1


@pytest.mark.parametrize(
    "command", [["list"], ["list", "--json"], ["show"], ["export"], ["report"]], ids=" ".join
)
def test_nothing_that_a_job_wrote_can_act_on_a_terminal(sqlite_log, command):
    record_eventful_job(sqlite_log.sink(), HOSTILE)
    printed = sqlite_log.audit(*command, text=False).stdout.decode()
    assert "alert(1)" in printed
    assert {letter for letter in printed if unicodedata.category(letter) in ("Cc", "Cf", "Zl")} == {"\n"}


def test_export_gives_back_exactly_what_was_recorded(audit_log):
    record_eventful_job(audit_log.sink(), HOSTILE + "😀")
    text = HOSTILE + "😀"
    [job] = audit_log.export()
    assert (job["id"], job["user"], job["status"]) == (f"id{text}", f"ann{text}", "error")
    assert job["code"] == f"import helper\rprint(2) #{text}\r\nthird()"
    assert job["sources"] == [{"name": f"helper{text}.py", "code": f"def f(): ...#{text}"}]
    assert job["meta"] == {"stage": text}
    assert [(note["kind"], note["data"]["args"]) for note in job["notes"]] == [("tool_call", [text])]
    assert job["result"]["egress"] == [{"host": f"example.org{text}", "port": 443, "allowed": False}]
    assert job["denials"] == job["result"]["denials"]


@pytest.mark.parametrize(
    ("meta", "expected"),
    [
        (
            '{\n"n": 123456789012345678901234567890,\r\n"x": 0.30000000000000004}',
            {"n": 123456789012345678901234567890, "x": 0.1 + 0.2},
        ),
        ('"\\ud800"', '"\\ud800"'),
        ("[1e999]", "[1e999]"),
    ],
)
def test_no_meta_can_hide_a_result_or_break_a_line(sqlite_log, meta, expected):
    sink = sqlite_log.sink()
    header, result = ending(
        sink.admit("a", b"print('\xff\0')", meta), stdout='x,"meta":', text={"a": 1, "meta": 2}
    )
    sink.ask(header, f'{result[:-1]},"meta":{meta}}}')
    [job] = sqlite_log.export()
    assert (job["code"], job["meta"], job["result"]) == ("print('\ufffd\0')", expected, json.loads(result))
    assert '| x,"meta":' in sqlite_log.output("show")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)
        self.text = "|".join(filter(None, map(str.strip, self.texts)))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_counts_jobs_rules_users_and_denials(audit_log, scratch):
    sink = audit_log.sink()
    for number in range(3):
        sink.job(
            f"r{number}",
            user="ann",
            verdict="reject",
            status="rejected",
            findings=[finding("eval", "reject")] * 2,
        )
    sink.job("w", user="bob", findings=[finding("net")])
    sink.job("d", "import socket", user="bob", status="error", result={"denials": [SOCKET, SOCKET]})
    sink.job("off", "ungated()", verdict="off", result={"denials": [SOCKET]})
    audit_log.sql("UPDATE records SET time_us = time_us - 86400000000 WHERE position = 1")
    audit_log.output("report", "--output", scratch / "report.html")
    page = Page((scratch / "report.html").read_text())

    assert "Jobs|6|Rejected by the gate|3|Passed, then denied|1|Users|3" in page.text
    assert "allowed|1|allowed with findings|1|rejected|3|gate off|1|jobs per hour" in page.text
    assert "1 job|syscall|socket|" in page.text
    assert "import socket" in page.text
    assert "ungated" not in page.text
    assert "eval|reject|No eval.|3|net|warn|No net.|1" in page.text
    assert "ann|local|3|3|0|0.00|bob|local|2|0|1|0.00" in page.text
    bars = [value for name, value in page.attributes if name == "title"]
    assert bars[0].endswith(":00:00Z\nrejected: 1")
    assert "Jobs|2|" in Page(audit_log.output("report", "--user", "bob")).text
    assert "No job matches" in audit_log.output("report", "--user", "nobody")


def test_the_report_keeps_users_text_as_text_and_loads_nothing(sqlite_log):
    record_eventful_job(sqlite_log.sink(), HOSTILE)
    page = Page(sqlite_log.output("report", "--user", f"ann{HOSTILE}"))
    assert page.text.count("<script>alert(1)</script>") >= 6
    assert not page.tags & {"script", "img", "link", "a"}
    assert not {name for name, _ in page.attributes} & {"src", "href"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lst"], 'did you mean "list"'),
        (["list", "--status", "rejcted"], 'did you mean "rejected"'),
        (["list", "--since", "yesterday"], '--since: "yesterday" is not a time'),
        (["list", "--since", "2026-02-30"], "is not a time"),
        (["list", "--until", "15"], "is not a time"),
        (["list", "--since", "1h", "--until", "2h"], "is later than"),
        (["list", "--limit", "-1"], "--limit needs a whole number"),
        (["show", "a", "b"], "takes one id"),
        (["export"], "there is no audit log in"),
        (["verify"], "there is no audit log in"),
    ],
)
def test_mistakes_get_a_clear_error(sqlite_log, arguments, message):
    done = sqlite_log.audit(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not sqlite_log.state.exists()


def test_options_may_come_before_the_subcommand(sqlite_log):
    sqlite_log.sink().job("a")
    assert run_lockgate("audit", "--state", sqlite_log.state, "export").stdout == sqlite_log.output("export")


@pytest.mark.parametrize("command", ["export", "list", "report"])
def test_output_that_cannot_be_written_is_an_error(sqlite_log, command):
    sqlite_log.sink().job("a")
    with open("/dev/full", "w") as full:
        arguments = [BINARY, "audit", command, "--state", sqlite_log.state]
        done = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "No space left" in done.stderr
