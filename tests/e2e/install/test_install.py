"""What is installed works with the checkout out of sight, and the deployment files are valid."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml
import zmq
from harness import BINARY, ROOT, SANITIZED, scratch_folder
from runtimes import require

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitized build is never installed")

PACKAGING = ROOT / "packaging"


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module", params=["cmake", "deb"])
def prefix(request):
    folder = scratch_folder()
    folder.chmod(0o755)
    if request.param == "cmake":
        succeed("cmake", "--install", BINARY.parent, "--prefix", folder / "usr")
    else:
        require("dpkg-shlibdeps", "file")
        succeed("cpack", "-B", folder / "made", cwd=BINARY.parent)
        succeed("dpkg-deb", "--extract", *folder.glob("made/*.deb"), folder)
        assert (folder / "etc/lockgate/lockgate.yaml").exists()
    yield folder / "usr"
    shutil.rmtree(folder)


def test_it_does_its_main_job_without_the_checkout(prefix, scratch):
    script = """mount -t tmpfs none "$0" && export XDG_STATE_HOME="$PWD" PATH="$1:$PATH"
        lockgate run -c 'print(6 * 7)'; lockgate run -c 'eval("1")'; echo $?
        lockgate audit verify && lockgate rules test strict && lockgate replay --layers gate --help"""
    done = succeed(
        "unshare", "--map-root-user", "--mount", "sh", "-c", script, ROOT, prefix / "bin", cwd=scratch
    )
    assert done.stdout.startswith("42\n126\nok: 5 records of 2 jobs")
    assert {path.name for path in (ROOT / "corpus").glob("*.yaml")} == {
        path.name for path in (prefix / "lib/lockgate/corpus").iterdir()
    }


@pytest.mark.parametrize(
    "name", ["schemas/rules.schema.json", "schemas/config.schema.json", "schemas/openapi.json"]
)
def test_the_json_schemas_are_installed(prefix, name):
    assert (prefix / "share/lockgate" / name).read_text() == (ROOT / name).read_text()


def test_systemd_accepts_the_units(prefix):
    require("systemd-analyze")
    script = """mount --bind "$0/bin" /usr/local/sbin && SYSTEMD_UNIT_PATH="$0/lib/systemd/system:" \\
        systemd-analyze verify --man=no lockgate.service lockgate-worker.service"""
    done = succeed("unshare", "--map-root-user", "--mount", "sh", "-c", script, prefix)
    assert "lockgate" not in done.stdout + done.stderr


def test_the_man_page_is_clean_and_has_every_command(lockgate):
    require("groff")
    assert succeed("groff", "-man", "-ww", "-z", "-Tutf8", PACKAGING / "lockgate.1").stderr == ""
    listed = re.findall(r"^\.TP\n\.B (\w+)$", (PACKAGING / "lockgate.1").read_text(), re.MULTILINE)
    assert listed == re.findall(r"^  (\w+) ", lockgate("--help").stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("r", "run rules replay"),
        ("audit ve", "verify"),
        ("audit list --user ana --f", "--follow"),
        ("run script.py --ti", "--timeout"),
        ("run ru", ""),
    ],
)
def test_bash_completes_commands_and_options(typed, offered):
    script = 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _lockgate "$1"; echo "${COMPREPLY[*]}"'
    assert (
        succeed("bash", "-c", script, PACKAGING / "lockgate.bash", BINARY, *typed.split()).stdout
        == f"{offered}\n"
    )


def test_the_kubernetes_files_fit_the_apis_schema_and_lockgates(lockgate, scratch):
    import kubernetes_validate

    folder = PACKAGING / "kubernetes"
    for name in yaml.safe_load((folder / "kustomization.yaml").read_text())["resources"]:
        for resource in yaml.safe_load_all((folder / name).read_text()):
            kubernetes_validate.validate(resource, "1.31", strict=True)
    config = re.sub(
        r"\w+-PUBLIC-KEY",
        lambda _: f"'{zmq.curve_keypair()[0].decode()}'",
        (folder / "lockgate.yaml").read_text(),
    )
    (scratch / "lockgate.yaml").write_text(config)
    done = lockgate("serve", "--check", "--config", scratch / "lockgate.yaml")
    assert done.returncode == 0, done.stderr


def test_the_client_installs_from_a_git_url(service, scratch):
    url = f"git+{ROOT.as_uri()}#subdirectory=clients/python"
    succeed(sys.executable, "-m", "pip", "install", "--no-deps", "--target", scratch, url)
    code = f"import lockgate as l\nprint(l.__file__, l.Sandbox({service.endpoint!r}).run_code('6 * 7').text)"
    assert succeed(sys.executable, "-c", code, cwd=scratch).stdout == f"{scratch}/lockgate/__init__.py 42\n"
