"""What ten times the code, the output and the clients cost, and what a long session does."""

from functools import partial
from statistics import median

from figures import timed_ms
from harness import Service
from load import PRINT, Client, Program

# Linear is 10. The rest is room for the noise between two medians.
LINEAR = 12
BLOCK = "import json as j#\nx# = 'a'\ndef f#():\n    return j#.dumps(x#)\nprint(f#())"
SESSION_BLOCKS = 5000
COMPARED_BLOCKS = 50


def long_code(kib):
    # No comprehensions: CPython 3.11 itself takes quadratic time over thousands of equal ones.
    function = "def f{0}(a):\n    return sum(range(a, {0})) + len(str(a))\n"
    count = kib * 1024 // len(function.format(9999))
    return Program("code", "".join(map(function.format, range(count))) + "print(1)", "1\n")


def long_output(kib):
    return Program("output", f"for _ in range({kib}): print('x' * 1023)", ("x" * 1023 + "\n") * kib)


def one_job_each(clients):
    for client in clients:
        client.send(code=PRINT.code)
    for client in clients:
        PRINT.check(client.receive())


def repeated(line, size):
    """Each # in the line becomes the line's number."""
    return "".join(
        line.replace("#", str(n)) for n in range(10**5, 10**5 + size // len(line.replace("#", "######")))
    )


GATE_SHAPES = {
    "statements without spaces": lambda size: repeated("print(#)\n", size),
    "distinct names": lambda size: repeated("x# = 'a'\n", size),
    "one name bound again": lambda size: "import json\n" + repeated("x = json.a#\n", size),
    "functions": lambda size: repeated("def f#(a):\n    return g(a) + len(str(a))\n", size),
    "one long line": lambda size: "x = {" + repeated("'k#':f'{v}',", size) + "}\n",
    "findings": lambda size: repeated("exec(x#)\n", size),
    "uses of one long text": lambda size: (
        f"t = ['{'a' * (size // 2)}']\n" + repeated("getattr(a, ''.join(t))\n", size // 2)
    ),
    "syntax errors": lambda size: repeated("x# y\n", size),
}


def reject(client, code):
    """The last line costs the gate a whole analysis, and keeps CPython's own time out of the figure."""
    client.send(code=code + "eval")
    reply = client.receive()
    assert reply["error"]["name"] in ("RuleViolation", "SyntaxError"), reply["error"]


def time_blocks(client, session, numbers):
    def run_block(number):
        client.send(code=BLOCK.replace("#", str(number)), session=session)
        Program("block", "", '"a"\n').check(client.receive())

    return [timed_ms(run_block, number) for number in numbers]


def open_session(client):
    client.send(op="open")
    return client.receive()["session"]["id"]


def long_session(sheet, client):
    """The two sessions take turns, so that a slow spell of the host falls on both."""
    old, young = open_session(client), open_session(client)
    time_blocks(client, old, range(SESSION_BLOCKS - COMPARED_BLOCKS))
    numbers = range(SESSION_BLOCKS - COMPARED_BLOCKS, SESSION_BLOCKS)
    turns = [time_blocks(client, young, [number]) + time_blocks(client, old, [number]) for number in numbers]
    first, last = map(median, zip(*turns, strict=True))
    print(f"median ms of a session's first {COMPARED_BLOCKS} blocks: {first:.2f}; of its last: {last:.2f}")
    sheet.target(f"a session's {SESSION_BLOCKS:,}th block over its first", last / first, at_most=2)


def run(sheet, options):
    with Service() as service:
        clients = [Client(service) for _ in range(200)]
        pairs = {
            "code, 50 KiB": (clients[0].run, long_code(50), long_code(500)),
            "output, 300 KiB": (clients[0].run, long_output(300), long_output(3000)),
            "clients, 20": (one_job_each, clients[:20], clients),
        }
        for name, make in GATE_SHAPES.items():
            pairs[f"{name} at the gate, 100 kB"] = (partial(reject, clients[0]), make(10**5), make(10**6))
        rows = []
        for name, (action, *sizes) in pairs.items():
            turns = [[timed_ms(action, size) for size in sizes] for _ in range(options.count(9))]
            small, large = map(median, zip(*turns, strict=True))
            rows.append([name, small, large, large / small])
        long_session(sheet, clients[0])
    sheet.table(["", "median ms", "at ten times", "ratio"], rows)
    for name, _, _, ratio in rows:
        sheet.target(f"ten times the {name}", ratio, at_most=LINEAR)
