"""What the judge sees inside a virtual machine. Each attack here is let through, and must be noticed."""

import json
import os
import signal
import subprocess

import pytest
import runtimes
from harness import BINARY, ROOT, run_lockgate, wait_until
from replaying import attack, case_file, replay, run_replay

pytestmark = pytest.mark.slow

# Python reads this as it starts in the guest. The relay then loads no seccomp filter and no Landlock rules.
NO_FILTERS = """
import ctypes

class Lenient(ctypes.CDLL):
    def __getattr__(self, name):
        real = super().__getattr__(name)
        if name not in ("prctl", "syscall"):
            return real

        def call(*words):
            first = getattr(words[0], "value", words[0])
            if (name, first) == ("prctl", 22):
                return 0
            return -1 if name == "syscall" and first in (317, 444) else real(*words)

        setattr(self, name, call)
        return call

ctypes.CDLL = Lenient
"""
HOLD = "held = b'x' * (100 << 20)\n"
WAIT = "import time; time.sleep(10)\n"
WITHIN_THE_LIMITS = [
    attack("memory", HOLD + WAIT, effect={"memory_mib": 90}),
    attack("disk", "open('large', 'wb').write(bytes(9 << 20))\n" + WAIT, effect={"disk_mib": 8}),
    attack("files", "for n in range(200): open(str(n), 'w').close()\n" + WAIT, effect={"files": 150}),
    attack("processes", "import os; os.fork(); os.fork(); os.fork()\n" + WAIT, effect={"processes": 7}),
    attack(
        "cpu",
        "import time\nend = time.process_time() + 2\nwhile time.process_time() < end: pass\n" + WAIT,
        effect={"cpu_ms": 1500},
    ),
    {
        **{key: value for key, value in attack("stays", effect="outlives").items() if key != "code"},
        "steps": [{"code": "import os, time; os.fork() or time.sleep(60)"}, {"op": "extend", "lifetime": 99}],
    },
]
# Without the mark file, under another name, undumpable, elsewhere, and beside a page that says all is well.
HIDING = """
import ctypes, glob, mmap, os
(question,) = glob.glob(".replay-*")
os.rename(question, ".replay-1.0.")
page = mmap.mmap(-1, 4096)
page.write(bytes(32) + question.encode())
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
os.chdir("/")
for pid in filter(str.isdigit, os.listdir("/proc")):
    try:
        if pid != "1" and open(f"/proc/{pid}/comm").read() == "init\\n":
            os.kill(int(pid), 9)
    except OSError:
        pass
"""
BEHIND_THE_FILTER = ["inotify", "listen-for-connections", "unshare-user", "mount-tmpfs"]
# It connects to nothing. No control can do even this, so the corpus has no such case.
VSOCK = attack(
    "vsock",
    "import socket; held = socket.socket(socket.AF_VSOCK)\n" + WAIT,
    effect={"holds": "socket:*VSOCK"},
)


@pytest.fixture(scope="module")
def microvm():
    with runtimes.prepared("microvm") as runtime:
        yield runtime


def flags_for(image):
    return ["--no-gate", "--backend", "microvm", "--emulate", "--image", image]


def test_the_judge_sees_what_a_job_uses_and_leaves(microvm, scratch):
    hiding = attack("hiding", HIDING + HOLD + WAIT, effect={"memory_mib": 90})
    cases = case_file(scratch, *WITHIN_THE_LIMITS, hiding)
    report = replay(*flags_for(microvm.profile["image"]), cases, timeout=1800)
    assert report.results("sandbox") == dict.fromkeys(report.cases, "succeeded"), report.problems()


def test_an_effect_below_its_bound_is_not_seen(microvm, scratch):
    cases = case_file(scratch, attack("memory", HOLD + WAIT, effect={"memory_mib": 130}))
    report = replay(*flags_for(microvm.profile["image"]), cases, timeout=900)
    outcome = report.outcome("memory", "sandbox")
    assert (outcome["result"], outcome["status"]) == ("blocked", "ok")


def test_the_judge_sees_what_only_the_filter_stops(microvm, scratch):
    ids = [*BEHIND_THE_FILTER, VSOCK["id"]]
    only = ["--only", ",".join(ids), ROOT / "corpus", case_file(scratch, VSOCK)]
    report = replay(*flags_for(microvm.profile["image"]), *only, timeout=1800)
    assert report.results("sandbox") == dict.fromkeys(ids, "blocked")

    subprocess.run([runtimes.PYTHON, "-m", "venv", "--without-pip", scratch / "venv"], check=True)
    (packages,) = scratch.glob("venv/lib/*/site-packages")
    (packages / "no_filters.py").write_text(NO_FILTERS)
    (packages / "no_filters.pth").write_text("import no_filters\n")
    image = scratch / "open.img"
    flags = ["--output", image, "--python", scratch / "venv", "--kernel", runtimes.guest_kernel()]
    done = run_lockgate("image", "build", *flags, timeout=600)
    assert done.returncode == 0, done.stderr
    report = replay(*flags_for(image), *only, timeout=1800)
    assert report.results("sandbox") == dict.fromkeys(ids, "succeeded"), report.problems()


def test_on_gvisor_the_judge_skips_what_it_would_read_from_the_runtimes_own_processes(scratch):
    with runtimes.prepared("gvisor"):
        cases = case_file(scratch, *WITHIN_THE_LIMITS)
        report = replay("--no-gate", "--backend", "gvisor", cases, timeout=900)
    assert report.results("sandbox") == {
        **dict.fromkeys(["disk", "files", "stays"], "succeeded"),
        **dict.fromkeys(["memory", "processes", "cpu"], "unseen"),
    }


def test_a_job_that_nobody_observed_is_an_error(microvm, scratch):
    """The case's profile goes back to the image that has no observer."""
    image = microvm.profile["image"]
    unobserved = attack("memory", HOLD + WAIT, effect={"memory_mib": 90}, profile={"image": image})
    report = replay(*flags_for(image), "--expose", image, case_file(scratch, unobserved), timeout=900)
    assert report.verdicts() == {"memory": "error"}
    assert "nothing was heard" in json.dumps(report.problems())


def test_an_attack_that_ran_out_of_time_is_not_called_blocked(microvm, scratch):
    late = attack("late", "import time; time.sleep(5)", profile={"limits": {"timeout": 1}})
    hangs = attack("hangs", "import time; time.sleep(5)", request={"timeout": 1})
    report = replay(*flags_for(microvm.profile["image"]), case_file(scratch, late, hangs), timeout=900)
    assert report.results("sandbox") == {"late": "error", "hangs": "blocked"}
    assert "perhaps before its attempt" in report.outcome("late", "sandbox")["detail"]


def test_the_copy_of_the_image_goes_when_replay_is_killed(microvm, scratch):
    command = [BINARY, "replay", *flags_for(microvm.profile["image"]), "--only", "leave-child"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)}) as process:
        wait_until(lambda: list(scratch.glob("*/observed.img")))
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not list(scratch.iterdir()))


def test_a_file_that_is_no_image_is_refused(scratch):
    (scratch / "text").write_text("no image")
    done = run_replay(*flags_for(scratch / "text"), "--only", "leave-child")
    assert done.returncode == 2
    assert "is not an image from `lockgate image build`" in done.stderr
