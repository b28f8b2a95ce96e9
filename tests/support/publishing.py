"""Puts wheels, npm packages and git repositories that the tests make on a TestNetwork's servers."""

import base64
import gzip
import hashlib
import io
import json
import os
import subprocess
import tarfile
import zipfile

HTML = {"Content-Type": "text/html"}
JSON = {"Content-Type": "application/json"}


def publish(test_network, name, file_name, content, host="files.test"):
    test_network.pages[f"/files/{file_name}"] = content
    page = test_network.pages.get(f"/simple/{name}/", (200, HTML, b""))[2]
    link = f'<a href="{"//" + host if host else ""}/files/{file_name}">{file_name}</a>\n'
    test_network.pages[f"/simple/{name}/"] = (200, HTML, page + link.encode())
    return hashlib.sha256(content).hexdigest()


def add_wheel(test_network, name, version, *requires, files=None, tag="py3-none-any", host="files.test"):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    members = {
        f"{module}/__init__.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": "\n".join([*lines, *(f"Requires-Dist: {line}" for line in requires), ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/RECORD": "",
        **(files or {}),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in members.items():
            archive.writestr(path, text)
    return publish(test_network, name, f"{module}-{version}-{tag}.whl", content.getvalue(), host)


def add_npm_package(test_network, name, source, *dependencies):
    """Version 1.0.0. Its tarball is where the client found the registry, by HTTP or HTTPS."""
    manifest = {"name": name, "version": "1.0.0", "dependencies": dict.fromkeys(dependencies, "1.0.0")}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in {"package.json": json.dumps(manifest), "index.js": source}.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    tarball = f"/{name}/-/{name}-1.0.0.tgz"
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(content.getvalue()).digest()).decode()

    def describe(request):
        scheme = "https" if request.port == 443 else "http"
        dist = {"tarball": f"{scheme}://{request.headers['Host']}{tarball}", "integrity": integrity}
        versions = {"1.0.0": {**manifest, "dist": dist}}
        return (
            200,
            JSON,
            json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}).encode(),
        )

    test_network.pages.update({f"/{name}": describe, tarball: content.getvalue()})


def add_repository(test_network, name, files):
    """One commit, served by git's own `http-backend` at /NAME.git. Returns the repository's folder."""
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    folder = test_network.folder / f"{name}.git"
    folder.mkdir()
    for path, content in files.items():
        (folder / path).write_bytes(content)
    for command in (
        "init -b main",
        "add .",
        "-c user.name=test -c user.email=test@localhost commit -m first",
    ):
        subprocess.run(
            ["git", *command.split()], cwd=folder, env=environment, check=True, capture_output=True
        )

    def serve(request):
        path, _, query = request.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(test_network.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers["Git-Protocol"] or "",
            "REMOTE_USER": "test",
            "REQUEST_METHOD": request.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers["Content-Type"] or "",
        }
        body = gzip.decompress(request.body) if request.headers["Content-Encoding"] else request.body
        answer = subprocess.check_output(
            ["git", "http-backend"], input=body, env={**environment, **variables}
        )
        head, _, content = answer.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().splitlines()), content

    for service in ("git-upload-pack", "git-receive-pack"):
        for path in (f"info/refs?service={service}", service):
            test_network.pages[f"/{name}.git/{path}"] = serve
    return folder
