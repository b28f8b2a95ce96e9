"""A whole task, as a coding agent would do it, saved on one service and resumed on another."""

import io
import tarfile

from wire import assert_sound_chain
from workspace_session import WorkspaceSession

PROJECT = {
    "calc/__init__.py": "def add(a, b):\n    return a - b\n",
    "calc/draft.py": "def unfinished(:\n",
    "tests/test_add.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
    "hello.c": '#include <stdio.h>\nint main(void) { puts("hello from C"); }\n',
}
PYTEST = "python3 -m pytest -q"


def packed_project():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in PROJECT.items():
            member = tarfile.TarInfo(f"project/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def upload(session, op, name, content, **fields):
    session.ok(op, content, files=[{"name": name, "size": len(content)}], **fields)


def work(session):
    upload(session, "write", "/tmp/project.tar.gz", packed_project())
    session.output("tar xzf /tmp/project.tar.gz")
    failing = session.bash(PYTEST, cwd="project")
    assert (failing["status"], failing["exit_code"], failing["denials"]) == ("error", 1, [])
    assert "1 failed" in failing["stdout"]

    source = session.ok("read", path="project/calc/__init__.py")["frames"][0].decode()
    session.write("project/calc/__init__.py", source.replace("a - b", "a + b"))
    assert "1 passed" in session.output(PYTEST, cwd="project")

    session.output("git config --global user.name Agent && git config --global user.email agent@example.org")
    session.output("git init -q && git add . && git commit -qm 'Add, do not subtract'", cwd="project")

    built = session.bash("gcc -o hello hello.c && ./hello", cwd="project")
    assert (built["stdout"], built["denials"]) == ("hello from C\n", [])
    assert {"argv": ["./hello"], "count": 1} in built["programs"]

    server = session.start("python3 -u -m http.server 8000", cwd="project")
    assert "8000" in session.wait(server, until="output")["stdout"]
    assert session.output("curl -fsS http://localhost:8000/hello.c") == PROJECT["hello.c"]
    session.ok("signal", process=server)
    assert "GET /hello.c" in session.wait(server)["stderr"]


def save(session):
    pieces = []
    while True:
        reply = session.ok("export", offset=sum(map(len, pieces)))
        pieces += reply["frames"]
        if not reply.get("more"):
            return b"".join(pieces)


def test_an_agent_fixes_builds_serves_saves_and_resumes(workspace, workspace_service, serve):
    work(workspace)
    saved = save(workspace)
    workspace.ok("close")
    assert_sound_chain(workspace_service)

    with WorkspaceSession(serve("--workspace")) as resumed:
        upload(resumed, "import", "workspace.tar", saved)
        assert resumed.output("git log --format='%an: %s'", cwd="project") == "Agent: Add, do not subtract\n"
        assert resumed.output("git status --short", cwd="project") == "?? hello\n"
        assert resumed.output("./hello", cwd="project") == "hello from C\n"
        assert "1 passed" in resumed.output(PYTEST, cwd="project")
