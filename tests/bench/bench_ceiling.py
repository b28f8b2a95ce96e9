"""How many jobs one broker can gate, record and hand out, with stand-in workers that answer at once."""

import json
import multiprocessing
import os
import shutil

import zmq
import zmq.auth
from bench_footprint import cpu_seconds
from harness import ROLES, Service, run_lockgate, scratch_folder
from load import PRINT, Client
from workers import Workers, wait_for_workers

WORKERS, SLOTS_EACH = 2, 32
PATIENCE_MS = 60_000


def stand_in(workers, address, profiles, result):
    public, secret = zmq.auth.load_certificate(workers.folder / "worker.key")
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.curve_serverkey = workers.server_key.encode()
        socket.curve_publickey, socket.curve_secretkey = public, secret
        socket.linger = 0
        socket.connect(address)
        socket.send_json({"type": "hello", "protocol": 1, "name": "stand-in"})
        socket.send_json({"type": "slots", "count": SLOTS_EACH, "profiles": profiles})
        while (
            socket.poll(PATIENCE_MS)
            and (message := json.loads(socket.recv_multipart()[0]))["type"] != "dismiss"
        ):
            if message["type"] == "job":
                header = {"type": "result", "job": message["job"], "result": result}
                socket.send_multipart([json.dumps(header).encode(), PRINT.stdout.encode(), b""])
            elif message["type"] == "ping":
                socket.send_json(message)


def run(sheet, options):
    with Service() as real:
        reply = real.run(PRINT.code)
        per_core = Client(real).sustain(PRINT, options.count(2000), window=8) / len(os.sched_getaffinity(0))
    result = {key: value for key, value in reply.items() if key not in ("id", "stdout", "stderr", "frames")}
    count = options.count(30_000)
    folder = scratch_folder()
    with Workers(folder) as workers:
        workers.callback(shutil.rmtree, folder)
        broker = workers.broker()
        settings = json.loads(run_lockgate("serve", "--check", "--config", broker.config_path).stdout)
        for _ in range(WORKERS):
            arguments = (workers, broker.address, settings["profiles"], result)
            worker = multiprocessing.get_context("fork").Process(target=stand_in, args=arguments)
            worker.start()
            workers.callback(worker.kill)
        wait_for_workers(broker, WORKERS)
        pids = {name: broker.role_pid(name) for name in ROLES if name not in ("executor", "launcher")}
        rate = Client(broker).sustain(PRINT, count, window=2 * WORKERS * SLOTS_EACH)
        cost_us = {name: cpu_seconds([pid]) * 1e6 / count for name, pid in pids.items()}
    sheet.table(["role", *cost_us], [["CPU us a job", *cost_us.values()]])
    print(f"{rate:.0f} jobs a second, sharing these cores with the client and the stand-ins")
    print(
        f"one real core runs {per_core:.0f} of print(1) a second, so that feeds {rate / per_core:.0f} cores"
    )
