"""CURVE keys, given as files from `lockgate keygen` or as Z85 text."""

from __future__ import annotations

import os
import re

from zmq.auth.certs import load_certificate

from ._requests import FilePath

_Z85_KEY = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")


def _read(option: str, given: FilePath, secret: bool) -> bytes:
    text = os.fspath(given)
    if os.path.isfile(text):
        with open(text, encoding="utf-8-sig", errors="replace") as file:
            content = file.read().strip()
        if not _Z85_KEY.fullmatch(content):
            try:
                public_key, secret_key = load_certificate(text)
            except ValueError:
                raise ValueError(f"{option}: {text} is not a key file from `lockgate keygen`") from None
            content = ((secret_key or b"") if secret else public_key).decode(errors="replace")
        if not _Z85_KEY.fullmatch(content):
            raise ValueError(f"{option}: {text} holds no {'secret' if secret else 'public'} key")
        return content.encode()
    if not _Z85_KEY.fullmatch(text.strip()):
        # The value stays out of the message: it may be a mistyped secret.
        raise ValueError(f"{option} is neither an existing key file nor a key of 40 Z85 characters")
    return text.strip().encode()


def read_keys(key: FilePath | None, server_key: FilePath | None) -> tuple[bytes | None, bytes | None]:
    """The service's public key and this client's secret key; both or neither."""
    key = key or os.environ.get("LOCKGATE_KEY")
    server_key = server_key or os.environ.get("LOCKGATE_SERVER_KEY")
    if not key and not server_key:
        return None, None
    if not key or not server_key:
        raise ValueError("CURVE needs both `key` (this client's) and `server_key` (the service's public key)")
    return _read("server_key", server_key, secret=False), _read("key", key, secret=True)
