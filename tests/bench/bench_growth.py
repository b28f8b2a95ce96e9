"""What ten times the code, the output and the clients cost."""

from statistics import median

from figures import timed_ms
from harness import Service
from load import PRINT, Client, Program

# Linear is 10. The rest is room for the noise between two medians.
LINEAR = 12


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


def run(sheet, options):
    with Service() as service:
        clients = [Client(service) for _ in range(200)]
        pairs = {
            "code, 50 KiB": (clients[0].run, long_code(50), long_code(500)),
            "output, 300 KiB": (clients[0].run, long_output(300), long_output(3000)),
            "clients, 20": (one_job_each, clients[:20], clients),
        }
        rows = []
        for name, (action, *sizes) in pairs.items():
            turns = [[timed_ms(action, size) for size in sizes] for _ in range(options.count(9))]
            small, large = map(median, zip(*turns, strict=True))
            rows.append([name, small, large, large / small])
    sheet.table(["", "median ms", "at ten times", "ratio"], rows)
    for name, _, _, ratio in rows:
        sheet.target(f"ten times the {name}", ratio, at_most=LINEAR)
