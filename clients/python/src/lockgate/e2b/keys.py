"""API keys, and the user that each stands for."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Mapping

import yaml

DEFAULT_USER = "e2b"


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def same_secret(given: str, secret: str) -> bool:
    """In constant time. Comparing digests hides the secret's length too."""
    return hmac.compare_digest(_digest(given), _digest(secret))


class ApiKeys:
    def __init__(self, users_by_key: Mapping[str, str]) -> None:
        self._users = [(_digest(key), user) for key, user in users_by_key.items()]

    def user_of(self, key: str) -> str | None:
        """Compares with every key, so that the time taken tells nothing."""
        given = _digest(key)
        matches = [user for digest, user in self._users if hmac.compare_digest(given, digest)]
        return matches[0] if matches else None


def _read(path: str) -> dict[str, str]:
    """Messages give the line but never its text, which holds a secret."""
    with open(path, "rb") as file:
        try:
            root = yaml.compose(file, yaml.BaseLoader)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            raise ValueError(f"{path}{f':{mark.line + 1}' if mark else ''}: expected `KEY: USER`") from None
    if not isinstance(root, yaml.MappingNode) or not root.value:
        raise ValueError(f"{path}: expected one `KEY: USER` on each line, or a JSON object")
    users: dict[str, str] = {}
    for key, user in root.value:
        place = f"{path}:{key.start_mark.line + 1}"
        if not all(isinstance(node, yaml.ScalarNode) and node.value for node in (key, user)):
            raise ValueError(f"{place}: expected `KEY: USER`")
        if key.value in users:
            raise ValueError(f"{place}: this key is listed twice")
        users[key.value] = user.value
    return users


def load(path: str | None, single_key: str | None, *, is_optional: bool = False) -> ApiKeys:
    if path:
        return ApiKeys(_read(path))
    if single_key and single_key.strip():
        return ApiKeys({single_key.strip(): DEFAULT_USER})
    if is_optional:
        return ApiKeys({})
    raise ValueError("set E2B_API_KEY to the key that callers must send, or list several with --keys FILE")
