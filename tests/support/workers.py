"""Services with workers, and the keys that they share."""

import contextlib

import zmq
import zmq.auth
from harness import DEADLINE_SECONDS, Service, free_port, run_lockgate, wait_until


class Worker(Service):
    command = "worker"


class Workers(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.server_key = self.make_key("server")
        self.worker_key = self.make_key("worker")

    def make_key(self, name):
        """Returns the public half."""
        done = run_lockgate("keygen", self.folder / f"{name}.key")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def config(self, address, timeout=15, **more):
        workers = {"listen": [address], "keys": [self.worker_key], "timeout": timeout}
        return {"slots": 0, "server_key": self.folder / "server.key", "workers": workers, **more}

    def broker(self, address=None, wrapper=(), **settings):
        address = address or f"tcp://127.0.0.1:{free_port()}"
        service = self.enter_context(Service(config=self.config(address, **settings), wrapper=wrapper))
        service.address = address
        return service

    def flags(self, address, key="worker", server_key=None):
        key_file = self.folder / f"{key}.key"
        return ["--connect", address, "--key", key_file, f"--server-key={server_key or self.server_key}"]

    def worker(self, broker, *flags, **options):
        """Returns once the broker counts it."""
        before = worker_count(broker)
        options.setdefault("config", {"drain_timeout": 0.1})
        worker = self.enter_context(Worker(*self.flags(broker.address), *flags, **options))
        wait_for_workers(broker, before + 1)
        return worker

    def stand_in_gateway(self, context):
        """A bare socket with the server's key, and its address."""
        socket = self.enter_context(context.socket(zmq.ROUTER))
        socket.linger, socket.rcvtimeo = 0, DEADLINE_SECONDS * 1000
        socket.curve_secretkey = zmq.auth.load_certificate(self.folder / "server.key")[1]
        socket.curve_server = True
        return socket, f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"

    def stand_in(self, broker):
        """A bare socket with a worker's key."""
        public, secret = zmq.auth.load_certificate(self.folder / "worker.key")
        keys = {
            "curve_serverkey": self.server_key.encode(),
            "curve_publickey": public,
            "curve_secretkey": secret,
        }
        return broker.socket(zmq.DEALER, broker.address, **keys)


def worker_count(broker):
    return (broker.status()["stats"] or {}).get("workers")


def wait_for_workers(broker, count):
    wait_until(lambda: worker_count(broker) == count, message=f"never {count} workers")
