"""Telling uv of the user's indexes: by variables, or in a file where only a file can say it."""

import json
import re
from typing import NamedTuple

from provisioner.engines.uv_settings import AUTHENTICATE
from provisioner.system.urls import login_of, redact, without_login

_IN_ORDER = ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX")
_ENTRY = re.compile(r"(?:([\w.-]+)=)?(\S+)")
# Where a mirror doesn't say that files never change, uv builds each source at every call.
_IMMUTABLE = 'cache-control = { files = "max-age=365000000, immutable" }\n'


class IndexSettings(NamedTuple):
    tables: str  # for uv's configuration file, so with no secret
    variables: dict[str, str]


def index_settings(variables: dict[str, str], default: str) -> IndexSettings:
    """`default` is the default index's address, or "" if it won't be asked."""
    variables = dict(variables)
    pairs = (each.rpartition("=") for each in variables.pop(AUTHENTICATE, "").split())
    if policies := {address: policy for address, _, policy in pairs}:
        return _with_policies(variables, policies)
    is_unnamed = variables.get("UV_DEFAULT_INDEX", default) == default
    if is_unnamed and default.startswith("http") and redact(default) == default:
        variables.pop("UV_DEFAULT_INDEX", None)
        return IndexSettings(_table(url=default, default=True) + _IMMUTABLE, variables)
    return IndexSettings("", variables)


def _with_policies(variables: dict[str, str], policies: dict[str, str]) -> IndexSettings:
    """All the indexes go into the file, to keep their order. Their logins go into variables."""
    tables: list[str] = []
    for variable in _IN_ORDER:
        for name, address in _ENTRY.findall(variables.pop(variable, "")):
            url, name = without_login(address), name or f"index{len(tables)}"
            if redact(url) != url:  # it has a token, which has no other place
                variables[variable] = f"{variables.get(variable, '')} {address}".strip()
                continue
            if login := login_of(address):
                prefix = f"UV_INDEX_{re.sub('[^A-Z0-9]', '_', name.upper())}"
                user, _, password = login.partition(":")
                variables.setdefault(f"{prefix}_USERNAME", user)
                if password:
                    variables.setdefault(f"{prefix}_PASSWORD", password)
            is_default, policy = variable == "UV_DEFAULT_INDEX", policies.get(address, "auto")
            tables.append(_table(name=name, url=url, default=is_default, authenticate=policy))
    return IndexSettings("".join(tables), variables)


def _table(**keys: str | bool) -> str:
    return "[[index]]\n" + "".join(f"{key} = {json.dumps(keys[key])}\n" for key in keys)
