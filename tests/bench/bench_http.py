"""A job over HTTP against the same over ZeroMQ, and 1,000 clients at once."""

import collections
import http.client
import json
import resource
import time
from statistics import median

from figures import spread, timed_ms
from harness import DEADLINE_SECONDS
from http_service import HttpService, digest
from load import PRINT, Client

PAUSE_SECONDS = 0.02
CLIENTS = 1000
HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer bench"}


class HttpClient:
    """The standard library's client. With `keeps_alive` false, each job has a new connection."""

    def __init__(self, service, keeps_alive=True):
        self.connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=DEADLINE_SECONDS)
        self.keeps_alive = keeps_alive

    def run(self, program):
        self.connection.request("POST", "/v1/run", json.dumps({"code": program.code}).encode(), HEADERS)
        program.check(json.load(self.connection.getresponse()))
        if not self.keeps_alive:
            self.connection.close()


def latency(sheet, options, service):
    clients = {
        "ZeroMQ": Client(service),
        "HTTP": HttpClient(service),
        "HTTP, a new connection": HttpClient(service, keeps_alive=False),
    }
    samples = collections.defaultdict(list)
    for _ in range(options.count(300)):
        for name, client in clients.items():
            time.sleep(PAUSE_SECONDS)
            samples[name].append(timed_ms(client.run, PRINT))
    sheet.table([PRINT.name, "samples", "median ms", "p99 ms"], [[n, *spread(s)] for n, s in samples.items()])
    sheet.target("HTTP over ZeroMQ", median(samples["HTTP"]) / median(samples["ZeroMQ"]), at_most=1.2)


def crowd(sheet, service):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    clients = [HttpClient(service).connection for _ in range(CLIENTS)]
    for connection in clients:
        connection.connect()
    start = time.perf_counter()
    for number, connection in enumerate(clients):
        connection.request("POST", "/v1/run", json.dumps({"code": f"print({number})"}).encode(), HEADERS)
    printed = [json.load(connection.getresponse())["stdout"] for connection in clients]
    print(f"{CLIENTS} clients at once took {time.perf_counter() - start:.1f} s")
    sheet.target(
        "clients with their own job's output",
        sum(text == f"{n}\n" for n, text in enumerate(printed)),
        at_least=CLIENTS,
    )


def run(sheet, options):
    with HttpService(tenant={"http_tokens": digest("bench")}) as service:
        latency(sheet, options, service)
        crowd(sheet, service)
