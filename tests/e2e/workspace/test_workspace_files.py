"""Links, /tmp, renaming and tar streams in a workspace."""

import bz2
import gzip
import lzma
import os
import random
import subprocess
import tarfile

import pytest
from file_session import FileSession, archive_of, member, members_of
from harness import Service

MIB = 1 << 20

VARIED_TREE = r"""
mkdir -p empty src/read-only "$(printf 'long%.0s' {1..50})/$(printf 'é%.0s' {1..100})"
echo text > src/read-only/file
printf '#!/bin/sh\necho ran\n' > script && chmod 750 script
echo odd > $'not-utf8-\xff\nline' && (cd longl* && echo odd > $'\xfe' && cd é* && echo far > far)
head -c 2500000 /dev/urandom > random && ln random src/hard
ln longl*/é*/far z-hard
ln -s src/read-only relative && ln -s /usr/bin/env absolute && ln -s longl*/é* long-target
echo start > holes && truncate -s 5M holes && echo middle >> holes && truncate -s 9M holes
touch -d '2001-02-03 04:05:06.123456789' script empty && touch -h -d 1960-01-01 relative
chmod 555 src/read-only
"""
DESCRIBE_TREE = r"""
find . -mindepth 1 -printf '%p %y %m %n %T@ %l\n' | LC_ALL=C sort | cat -v
find . -type f -exec cksum {} + | LC_ALL=C sort | cat -v
"""


@pytest.fixture(scope="module")
def workspaces():
    profiles = {
        "default": {"workspace": True, "limits": {"files_mib": 1}},
        "small": {"workspace": True, "limits": {"disk_mib": 8}},
    }
    with Service(config={"profiles": profiles}) as started:
        yield started


@pytest.fixture
def session(workspaces):
    with FileSession(workspaces) as opened:
        yield opened


def on_host(code, folder, **options):
    return subprocess.run(
        ["bash", "-ec", code], cwd=folder, check=True, stdout=subprocess.PIPE, **options
    ).stdout


def test_tmp_is_reached_by_its_own_path_and_named_without_a_slash(session):
    for name in ("a", "b"):
        session.upload(f"/tmp/logs/{name}", b"logged")
    assert session.script("cat /tmp/logs/a") == "logged"
    assert session.ok("read", path="/tmp//logs/a")["files"] == [{"name": "tmp/logs/a", "size": 6}]
    first = session.ok("list", path="/tmp/logs/", limit=1)
    assert session.names("/tmp/logs", after=first["next"]) == ["tmp/logs/b"]
    assert list(members_of(session.export(path="/tmp/logs"))) == ["a", "b"]
    session.ok("remove", path="/tmp/logs")
    assert "stay" in session.error("remove", path="/tmp")
    assert session.names() == []


@pytest.mark.parametrize(
    ("target", "real"),
    [
        ("../real", "real"),
        ("/home/user/real/", "real"),
        ("/workspace/real", "real"),
        ("../../user/in/../real", "real"),
        ("/tmp/real", "/tmp/real"),
        ("../../../tmp/real", "/tmp/real"),
    ],
)
def test_a_link_that_stays_inside_works_as_for_a_program(session, target, real):
    session.upload(f"{real}/file", b"old", mode=0o700)
    session.ok("symlink", path="in/folder", target=target)
    session.ok("symlink", path="file", target="in/folder/file")
    assert session.read("file") == session.read("in/folder/file") == b"old"
    assert session.names("in/folder") == ["in/folder/file"]
    session.upload("file", b"new")
    assert (session.read(f"{real}/file"), session.stat(f"{real}/file")["mode"]) == (b"new", 0o700)
    assert session.stat("file")["target"] == "in/folder/file"
    session.ok("remove", path="in/folder")
    assert session.read(f"{real}/file") == b"new"


@pytest.mark.parametrize(
    "target", ["/dev/shm", "../../dev/shm", "/tmp/../dev/shm", "/proc/self/root/dev/shm"]
)
def test_a_link_that_leads_outside_is_not_followed(session, target):
    session.ok("symlink", path="door", target=target)
    session.ok("symlink", path="file", target="door/file")
    session.script("echo kept > door/file")  # a program can, so only the operations' own check is in the way
    for op, fields in [
        *((op, {"path": path}) for op in ("read", "list", "export", "mkdir") for path in ("file", "door")),
        *((op, {"path": "door/file"}) for op in ("stat", "remove")),
        ("chmod", {"path": "file", "mode": 0}),
        ("rename", {"path": "door/file", "to": "taken"}),
        ("rename", {"path": "file", "to": "door/file"}),
        ("symlink", {"path": "door/new", "target": "x"}),
    ]:
        assert "outside /home/user and /tmp" in session.error(op, **fields)
    assert session.upload("file", b"lost")["status"] == "error"
    assert session.unpack(archive_of(member("file")), path="door")["status"] == "error"
    assert session.unpack(archive_of(member("door/file")))["status"] == "error"
    assert session.script("ls -A /dev/shm; cat /dev/shm/file") == "file\nkept\n"


def test_a_loop_of_links_is_an_error(session):
    session.ok("symlink", path="loop", target="loop")
    assert "Too many levels" in session.error("read", path="loop")
    assert session.error("symlink", path="loop", target="x").startswith("FileExistsError")


def test_a_link_swapped_in_by_a_running_program_is_not_followed(session):
    session.script(
        "mkdir d; echo inside > d/f; echo outside > /dev/shm/f; touch /dev/shm/outside; ln -s /dev/shm e"
    )
    swap = (
        "import ctypes, time\nlibc, end = ctypes.CDLL(None), time.time() + 60\nprint(flush=True)\n"
        "while time.time() < end: libc.renameat2(-100, b'd', -100, b'e', 2)"
    )
    session.upload("/tmp/swap.py", swap.encode())
    process = session.ok("start", language="bash", code="python3 /tmp/swap.py")["process"]["id"]
    session.ok("wait", process=process, until="output")
    statuses = set()
    for _ in range(60):
        replies = [session.ask("read", path="d/f"), session.ask("export"), session.ask("list", depth=2)]
        statuses.add(replies[0]["status"])
        assert not any(b"outside" in frame for reply in replies for frame in reply["frames"])
        assert not any("outside" in entry["name"] for entry in replies[2].get("entries", []))
    assert statuses == {"ok", "error"}


@pytest.mark.parametrize("place", ["there", "/tmp/there"])
def test_rename_replaces_files_and_empty_folders_on_either_mount(session, place):
    session.script(
        "mkdir -p tree/in; echo 1 > tree/in/a; chmod 700 tree/in/a; ln -s in/a tree/link; echo 2 > file"
    )
    session.upload(f"{place}/file", b"old")
    session.ok("rename", path="file", to=f"{place}/file")
    assert "not empty" in session.error("rename", path="tree", to=place)
    assert session.error("rename", path="tree", to=f"{place}/file").startswith("NotADirectoryError")
    session.ok("rename", path="tree", to=f"{place}/new/name")
    assert session.script(f"cd {place}; ls -A; cat file new/name/link; stat -c %a new/name/in/a") == (
        "file\nnew\n2\n1\n700\n"
    )
    assert session.error("rename", path="tree", to="x/y").endswith("'tree' -> 'x/y'")
    assert set(session.names(depth=1)) <= {"there"}


def test_python_and_make_notice_an_edit_however_soon_it_comes(session):
    for value in "123":
        session.upload("module.py", f"print({value})".encode())
        command = (
            "test module.py -nt built; env -u PYTHONDONTWRITEBYTECODE python3 -c 'import module'; touch built"
        )
        assert session.script(command) == f"{value}\n"


def test_a_tree_survives_export_and_import_and_gnu_tar_agrees(workspaces, session, tmp_path):
    session.script(VARIED_TREE)
    described = session.script(DESCRIBE_TREE)
    pieces = list(session.pieces())
    assert [len(piece) for piece in pieces[:-1]] == [MIB, MIB]
    on_host("tar -xpf - --warning=no-timestamp", tmp_path, input=b"".join(pieces))
    assert on_host(DESCRIBE_TREE, tmp_path).decode() == described
    with FileSession(workspaces) as other:
        for _ in range(2):  # the second time over the same files, and into a read-only folder
            assert other.unpack(b"".join(pieces), 700_001)["status"] == "ok"
            assert other.script(DESCRIBE_TREE) == described


@pytest.mark.parametrize("form", ["--format=gnu --sparse", "--format=posix --sparse --gzip"])
def test_what_gnu_tar_writes_is_read(session, tmp_path, form):
    on_host(VARIED_TREE + "find . -exec touch -h -d @1000000000 {} +", tmp_path)
    assert session.unpack(on_host(f"tar -cf - {form} .", tmp_path), path="new/place")["status"] == "ok"
    assert session.script("cd new/place" + DESCRIBE_TREE) == on_host(DESCRIBE_TREE, tmp_path).decode()


def test_a_git_repository_and_a_virtual_environment_work_after_a_move(workspaces, session):
    session.script(
        "python3 -m venv --without-pip .venv; git init -q; echo .venv > .gitignore; git add .\n"
        "git -c user.name=a -c user.email=a@example.test commit -qm first; git archive -o /tmp/head.tgz HEAD"
    )
    with FileSession(workspaces) as other:
        other.unpack(session.export())
        assert other.script(
            "git fsck; git status --short; git log --format=%s\n"
            ".venv/bin/python -c 'import sys; print(sys.prefix)'"
        ) == ("first\n/home/user/.venv\n")
        other.unpack(session.read("/tmp/head.tgz"), path="/tmp/head")
        assert other.names("/tmp/head") == ["tmp/head/.gitignore"]


def in_two_streams(data):
    return gzip.compress(data[:700]) + gzip.compress(data[700:]) + bytes(100)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, in_two_streams, bz2.compress, lzma.compress])
def test_pieces_may_end_anywhere(session, compress):
    name = "long/" * 40 + "name"
    archive = compress(
        archive_of(member("folder", type=tarfile.DIRTYPE, mode=0o2755), member(name, b"content"))
    )
    assert session.unpack(archive, 7 if len(archive) < 500 else 199)["status"] == "ok"
    assert (session.read(name), session.stat("folder")["mode"]) == (b"content", 0o755)


def test_a_wrong_offset_is_an_error_and_loses_nothing(session):
    session.script("head -c 1500000 /dev/urandom > file")
    assert "no export of this path is under way" in session.error("export", offset=5)
    first = session.ok("export")["frames"][0]
    assert f"has got to {MIB}" in session.error("export", offset=5)
    second = session.ok("export", offset=MIB)["frames"][0]
    assert "no import" in session.give(second, path="copy", offset=MIB)["error"]["value"]
    session.give(first, path="copy", more=True)
    assert f"has got to {MIB}" in session.give(second, path="copy", offset=5)["error"]["value"]
    assert list(members_of(session.export())) == ["copy", "file"]
    assert "unfinished import" in session.ok("export", path="copy")["omitted_files"][0]["reason"]
    assert session.give(second, path="copy", offset=MIB)["status"] == "ok"
    assert session.script("cmp file copy/file; ls -A copy") == "file\n"


def link(name, target, kind=tarfile.SYMTYPE):
    return member(name, type=kind, linkname=target)


GOOD = member("mine", b"replaced") + member("new/file", b"added")
SPARSE = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": "5"}
LONG_NAME = member("././@LongLink", b"a", type=tarfile.GNUTYPE_LONGNAME)
HOSTILE = {
    "absolute": (archive_of(GOOD, member("/tmp/outside", b"x")), "absolute"),
    "parent": (archive_of(GOOD, member("a/../../../tmp/outside", b"x")), '".."'),
    "parent in pax": (archive_of(GOOD, member("a", pax_headers={"path": "../../tmp/outside"})), '".."'),
    "through link": (archive_of(GOOD, link("l", "/tmp"), member("l/outside", b"x")), "goes through 'l'"),
    "over link": (archive_of(GOOD, link("l", "/tmp/outside"), member("l", b"x")), "another kind"),
    "folder over link": (archive_of(link("l", "/tmp"), member("l", type=tarfile.DIRTYPE)), "another kind"),
    "hard link out": (archive_of(GOOD, link("h", "/tmp/outside", tarfile.LNKTYPE)), "hard link"),
    "hard link up": (archive_of(GOOD, link("h", "../mine", tarfile.LNKTYPE)), "hard link"),
    "hard link to mine": (archive_of(link("h", "mine", tarfile.LNKTYPE)), "no earlier file"),
    "hard link by link": (archive_of(link("l", "/tmp"), link("h", "l/outside", tarfile.LNKTYPE)), "through"),
    "device": (archive_of(GOOD, member("d", type=tarfile.CHRTYPE, devmajor=1, devminor=3)), "device"),
    "fifo": (archive_of(GOOD, member("p", type=tarfile.FIFOTYPE)), "FIFO"),
    "set-uid": (archive_of(GOOD, member("s", mode=0o4755)), "set-uid"),
    "no name": (archive_of(GOOD, member(".", b"x")), "no name"),
    "NUL": (archive_of(GOOD, member("a", pax_headers={"path": "a\0b"})), "null"),
    "long part": (archive_of(GOOD, member("a" * 300)), "too long"),
    "file over folder": (archive_of(GOOD, member("z", b"x")), "cannot replace 'z'"),
    "huge file": (GOOD + member("big", size=1 << 50), "disk"),
    "negative size": (archive_of(GOOD, member("a", size=-512, format=tarfile.GNU_FORMAT)), "archive"),
    "huge header": (GOOD + member("h", type=tarfile.XHDTYPE, size=1 << 32), "headers are over"),
    "endless headers": (GOOD + LONG_NAME * 500, "headers are over"),
    "bad time": (archive_of(GOOD, member("a", pax_headers={"mtime": "nan"})), "time"),
    "bad holes": (
        archive_of(member("a", b"1\n9\n9\n".ljust(521, b"\0"), pax_headers=SPARSE)),
        "impossible size",
    ),
    "bomb": (gzip.compress(archive_of(GOOD, *(member(str(n), bytes(MIB)) for n in range(12)))), "disk"),
    "one file again": (gzip.compress(member("a", bytes(2 * MIB))) * 45, "far more"),
    "one name again": (gzip.compress(member(".", type=tarfile.DIRTYPE) * 10001), "repeat"),
    "endless end": (gzip.compress(archive_of(GOOD) + bytes(17 * MIB)), "after its end"),
    "zeroed header": (archive_of(GOOD, bytes(1024), member("lost")), "data after its end"),
    "two archives": (
        gzip.compress(archive_of(GOOD) + bytes(2 * MIB) + archive_of(GOOD)),
        "data after its end",
    ),
    "cut in a file": (archive_of(GOOD)[:1540], "cut short"),
    "cut between members": (GOOD, "cut short"),
    "cut gzip": (gzip.compress(archive_of(GOOD))[:-4], "cut short"),
    "wrong checksum": (gzip.compress(archive_of(GOOD))[:-8] + bytes(8), "decompressed"),
    "damaged": (archive_of(GOOD, b"?" * 512), "damaged at byte 2048"),
    "empty": (b"", "no tar file"),
    "zip": (b"PK\3\4" + bytes(600), "zip"),
}


def test_a_hostile_archive_gets_a_clear_error_and_changes_nothing(workspaces):
    with FileSession(workspaces, profile="small") as session:
        session.script("echo 1 > mine; echo 2 > /tmp/outside; mkdir z")
        describe = "ls -AR . /tmp; stat -c '%a %h' /tmp /tmp/outside mine; cat mine /tmp/outside"
        before = session.script(describe)
        for name, (archive, cause) in HOSTILE.items():
            reply = session.unpack(archive)
            assert reply["status"] in ("error", "limit"), name
            assert cause in reply["error"]["value"], name
            assert session.script(describe) == before, name


def test_a_damaged_archive_is_imported_or_refused_but_never_crashes(session):
    generator = random.Random(2)
    sound = archive_of(
        GOOD, member("é" * 80, b"x", mtime=1.5), link("l", "mine"), link("h", "mine", tarfile.LNKTYPE)
    )
    headers = [start for start in range(0, len(sound), 512) if sound[start + 257 : start + 262] == b"ustar"]
    for attempt in range(150):
        damaged = bytearray(sound)
        for start in generator.sample(headers, 2):
            damaged[start + generator.choice([0, 101, 124, 130, 134, 136, 156, 157, 513, 520])] = (
                generator.choice(b"\0\x80\xff/.0157xgLKS")
            )
            damaged[start + 148 : start + 156] = b" " * 8
            damaged[start + 148 : start + 155] = b"%06o\0" % sum(damaged[start : start + 512])
        reply = session.unpack(bytes(damaged), path=str(attempt))
        assert (
            reply["status"] in ("ok", "limit")
            or reply["error"]["name"] == "ArchiveError"
            or "[Errno" in reply["error"]["value"]
        )
        assert reply["session"]["state"] != "ended"


def test_a_workspace_that_nearly_fills_its_scratch_space_is_saved_and_resumed(workspaces):
    with (
        FileSession(workspaces, profile="small") as session,
        FileSession(workspaces, profile="small") as other,
    ):
        content = os.urandom(7 * MIB)
        session.upload("data", content)
        assert other.unpack(session.export())["status"] == "ok"
        assert other.read("data") == content


def test_an_import_that_runs_out_of_time_stops_and_keeps_the_session(session):
    archive = gzip.compress(archive_of(*(member(str(n), format=tarfile.GNU_FORMAT) for n in range(5000))))
    # With the shorter times, the sandbox often notices before the executor does.
    for seconds in (0.01, *[0.001] * 20):
        assert session.unpack(archive, timeout=seconds)["status"] == "timeout"
    assert session.names() == []


def test_a_deep_tree_is_imported(session):
    assert session.unpack(archive_of(member("d/" * 1500 + "bottom", b"x")))["status"] == "ok"
    assert session.script("find . -name bottom -printf %d") == "1501"


def test_a_write_that_does_not_fit_keeps_a_file_that_a_program_holds_open(workspaces):
    with FileSession(workspaces, profile="small") as session:
        session.upload("data", b"1" * 5 * MIB)
        session.wait(session.start("exec 3< data; echo; sleep 100"), until="output")
        assert session.upload("data", bytes(5 * MIB))["limit"] == "disk"
        assert session.read("data") == b"1" * 5 * MIB


def test_an_export_goes_on_when_the_folders_around_it_are_moved(session):
    session.script("mkdir -p a/b; head -c 3000000 /dev/urandom > a/b/large; touch a/c z")
    pieces = session.pieces()
    first = next(pieces)
    session.script("mv a/b /home/user/moved; mv a renamed")
    assert list(members_of(first + b"".join(pieces))) == ["a", "a/b", "a/b/large", "a/c", "z"]


def test_an_export_names_a_file_that_becomes_a_folder_under_it(session):
    session.script("mkdir d; touch e")
    swap = (
        "import ctypes, time\nlibc, end = ctypes.CDLL(None), time.time() + 60\nprint(flush=True)\n"
        "while time.time() < end: libc.renameat2(-100, b'd', -100, b'e', 2)"
    )
    session.upload("/tmp/swap.py", swap.encode())
    session.wait(session.start("python3 /tmp/swap.py"), until="output")
    for _ in range(100):
        assert all("another kind" in file["reason"] for file in session.ok("export").get("omitted_files", []))


def test_the_folders_of_tools_come_back_only_by_a_glob(session):
    code = "import os\nfor d in ('src', '.git', 'web/node_modules'): os.makedirs(d); open(d + '/f', 'w')"
    assert [file["name"] for file in session.python(code)["files"]] == ["src/f"]
    assert len(session.python("1", collect=["*"])["files"]) == 3
