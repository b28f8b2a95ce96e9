"""Network and packages on the back ends that have a relay. support/tunnel_checks.py has the checks."""

import json

import pytest
import runtimes
import tunnel_checks
from tunnel_checks import NETWORK, PACKAGES, QUICK, WORKSPACE


def each(checks):
    return pytest.mark.parametrize("check", checks, ids=lambda check: check.__name__)


@pytest.fixture(scope="module")
def on_bubblewrap():
    with runtimes.prepared("bubblewrap") as runtime, tunnel_checks.serving(runtime.profile) as online:
        yield online


@pytest.fixture(scope="module", params=runtimes.PROGRAMS)
def runtime(request):
    with runtimes.prepared(request.param) as prepared:
        yield prepared


@pytest.fixture(scope="module")
def online(runtime):
    with tunnel_checks.serving(runtime.profile, runtime.env) as serving:
        yield serving


@pytest.fixture(scope="module")
def online_workspace(runtime):
    root = runtimes.make_toolchain_root(runtime.folder / "root") if "image" in runtime.profile else None
    with tunnel_checks.serving(runtimes.workspace_profile(runtime, root), runtime.env) as serving:
        yield serving


@each([*QUICK, PACKAGES[0]])
def test_the_main_cases_on_one_back_end(on_bubblewrap, check):
    check(on_bubblewrap)


@pytest.mark.slow
@each(NETWORK + PACKAGES)
def test_a_plain_profile(online, check):
    check(online)


@pytest.mark.slow
@each(WORKSPACE)
def test_a_workspace(online_workspace, check):
    check(online_workspace)


@pytest.mark.parametrize(("key", "allow"), [("network", "a.test:1"), ("packages", "a==1")])
def test_an_image_of_an_earlier_release_is_refused_with_the_way_out(lockgate, scratch, key, allow):
    runtimes.require("qemu-system-x86_64")
    image = scratch / "old.img"
    image.write_bytes(json.dumps({"lockgate_image": 1, "size": 4096}).encode().ljust(4096, b"\0"))
    profile = {"backend": "microvm", "emulate": True, "image": str(image), key: {"allow": [allow]}}
    (scratch / "lockgate.yaml").write_text(json.dumps({"profiles": {"default": profile}}))
    done = lockgate("run", "--config", scratch / "lockgate.yaml", "-c", "1")
    assert f'cannot offer "{key}"; run `lockgate image build` again' in done.stderr
