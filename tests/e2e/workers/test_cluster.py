"""Two brokers, three workers and PostgreSQL, each on a host of its own: a network namespace on one bridge."""

import contextlib
import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from harness import scratch_folder, wait_until
from postgres import Postgres
from wire import REFUSALS, Dealer, assert_sound_chain, audit_jobs
from workers import Workers, wait_for_workers

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make these network namespaces")

TIMEOUT = 2


class Host:
    """A new network namespace, with no route beyond its bridge. It lasts while its holder has stdin."""

    def __init__(self, stack):
        command = ["unshare", "--net", "sh", "-c", "echo up && exec cat"]
        self.holder = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert self.holder.stdout.readline()
        self.wrapper = ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net"]

    def ip(self, *commands):
        subprocess.run([*self.wrapper, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Network:
    def __init__(self, stack):
        self._stack = stack
        self._count = 0
        self.switch = Host(stack)
        self.switch.ip("link add bridge type bridge", "link set bridge up")

    def host(self):
        self._count += 1
        host = Host(self._stack)
        host.port, host.address = f"port{self._count}", f"192.0.2.{self._count}"
        self.switch.ip(f"link add {host.port} up type veth peer name eth0 netns {host.holder.pid}")
        host.ip(f"address add {host.address}/24 dev eth0", "link set eth0 up", "link set lo up")
        self.plug(host)
        return host

    def plug(self, host):
        self.switch.ip(f"link set {host.port} master bridge")

    def unplug(self, host):
        """Packets vanish, and neither end is told."""
        self.switch.ip(f"link set {host.port} nomaster")


@pytest.fixture(scope="module")
def cluster():
    with contextlib.ExitStack() as stack:
        folder = scratch_folder()
        stack.callback(shutil.rmtree, folder)
        network = Network(stack)
        host = network.host()
        database = stack.enter_context(Postgres(host.address, host.wrapper))
        conninfo = database.database(host.address)
        workers = stack.enter_context(Workers(folder))
        brokers, joined = [], []
        for name, worker_count in (("east", 2), ("west", 1)):
            host = network.host()
            audit = {"postgres": conninfo, "writer": name}
            broker = workers.broker(f"tcp://{host.address}:7000", host.wrapper, timeout=TIMEOUT, audit=audit)
            brokers.append(broker)
            for _ in range(worker_count):
                host = network.host()
                joined.append(
                    workers.worker(broker, "--slots=1", config={"max_running": 1}, wrapper=host.wrapper)
                )
                joined[-1].host = host
        yield SimpleNamespace(
            network=network, database=database, east=brokers[0], west=brokers[1], workers=joined
        )


def record(cluster, job_id):
    """The one record of a job, in a log that must be sound."""
    assert_sound_chain(cluster.east)
    (job,) = [job for job in audit_jobs(cluster.west) if job["id"] == job_id]
    return job


def ask_until_admitted(dealer, **request):
    return wait_until(lambda: (reply := dealer.ask(**request))["status"] not in REFUSALS and reply)


def test_brokers_share_one_set_of_job_ids(cluster):
    east, west = Dealer(cluster.east), Dealer(cluster.west)
    code = "import os\npause()\nos.urandom(8)"
    east.hold("shared", code)
    west.send(id="shared", code=code, tools=["pause"], timeout=300)
    assert west.ask(id="other", code="1")["status"] == "ok"
    assert east.release("shared")["text"] == west.result("shared")["text"]
    assert west.ask(id="shared", code="2")["status"] == "invalid"
    assert east.ask(op="fetch", id="other")["text"] == "1"
    assert [record(cluster, name)["writer"] for name in ("shared", "other")] == ["east", "west"]


def test_a_partition_ends_in_lost_and_never_in_a_second_run(cluster):
    east, west = Dealer(cluster.east), Dealer(cluster.west)
    worker = cluster.workers[2]
    west.hold("cut")
    cluster.network.unplug(worker.host)
    assert west.result("cut")["status"] == "lost"
    west.send(id="after-cut", code="1")
    worker.wait_for_log("it does not answer")
    cluster.network.plug(worker.host)
    assert west.result("after-cut")["status"] == "ok"
    for dealer in (east, west):
        assert dealer.ask(id="cut", code="pause()", tools=["pause"], timeout=300)["status"] == "lost"
    assert len(record(cluster, "cut")["notes"]) == 1


def test_a_workers_death_under_load_costs_only_its_own_job(cluster):
    east = Dealer(cluster.east)
    for name in ("held-1", "held-2"):
        east.hold(name)
    for number in range(50):
        east.send(id=f"load-{number}", code=str(number))
    east.await_load(queued=50)
    cluster.workers[0].process.kill()
    lost = east.receive(type="result", status="lost")["id"]
    assert east.release(({"held-1", "held-2"} - {lost}).pop())["status"] == "ok"
    cluster.workers[0].stop()
    cluster.workers[0].start()
    assert [east.result(f"load-{number}")["text"] for number in range(50)] == [str(n) for n in range(50)]
    wait_for_workers(cluster.east, 2)
    assert record(cluster, lost)["status"] == "lost"


def test_a_database_restart_holds_results_back_and_loses_none(cluster):
    east, west = Dealer(cluster.east), Dealer(cluster.west)
    east.hold("across")
    cluster.database.stop()
    assert west.ask(id="refused", code="1")["status"] == "unavailable"
    east.send(op="cancel", id="across")
    east.await_load(running=0)
    assert not east.has_unread()
    cluster.database.start()
    assert east.result("across")["status"] == "cancelled"
    assert ask_until_admitted(west, id="refused", code="1")["text"] == "1"
    assert record(cluster, "across")["status"] == "cancelled"
