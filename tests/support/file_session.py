"""A session with shorthands for file operations, and a builder of tar files."""

import io
import tarfile

from workspace_session import WorkspaceSession


class FileSession(WorkspaceSession):
    """All but `script` works in a session of any profile."""

    def error(self, op, *frames, **fields):
        """As "Name: value"."""
        reply = self.ask(op, *frames, **fields)
        assert reply["status"] != "ok", reply
        return "{name}: {value}".format(**reply["error"])

    def printed(self, code):
        return self.ok("run", code=code, collect=False)["stdout"]

    def script(self, code):
        return self.output(f"set -e\n{code}")

    def upload(self, name, content=b"", **fields):
        return self.ask("write", content, files=[{"name": name, "size": len(content), **fields}])

    def read(self, path):
        return self.ok("read", path=path)["frames"][0]

    def stat(self, path):
        (entry,) = self.ok("stat", path=path)["entries"]
        return entry

    def names(self, path="", depth=9, **fields):
        return [entry["name"] for entry in self.ok("list", path=path, depth=depth, **fields)["entries"]]

    def pieces(self, **fields):
        offset, more = 0, True
        while more:
            reply = self.ok("export", offset=offset, **fields)
            (piece,), more = reply["frames"], reply.get("more")
            offset += len(piece)
            yield piece

    def export(self, **fields):
        return b"".join(self.pieces(**fields))

    def give(self, piece, **fields):
        return self.ask("import", piece, files=[{"name": "piece", "size": len(piece)}], **fields)

    def unpack(self, archive, piece_size=1 << 20, **fields):
        """The reply to the last piece, or to the first that failed."""
        for offset in range(0, len(archive) or 1, piece_size):
            end = offset + piece_size
            reply = self.give(archive[offset:end], offset=offset, more=end < len(archive), **fields)
            if reply["status"] != "ok":
                break
        return reply


def member(name, content=b"", **attributes):
    """One member as bytes. Its header says what `attributes` say, even if that is untrue."""
    info = tarfile.TarInfo(name)
    info.size = len(content)
    form = attributes.pop("format", tarfile.PAX_FORMAT)
    for key, value in attributes.items():
        setattr(info, key, value)
    return info.tobuf(form) + content + bytes(-len(content) % tarfile.BLOCKSIZE)


def archive_of(*members):
    return b"".join(members) + bytes(2 * tarfile.BLOCKSIZE)


def members_of(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        return {info.name: info for info in opened}
