"""The `name = "version"` tables of Poetry and Pipenv, and the TOML around them."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from provisioner.importers.formats.addresses import locate, split_extras
from provisioner.importers.listing import Entry, Listing, is_public_index, quote, unreadable
from provisioner.system.files import read_text

_MARKER_KEYS = {
    "platform": "sys_platform == '{}'",
    "sys_platform": "sys_platform {}",
    "platform_system": "platform_system {}",
    "platform_machine": "platform_machine {}",
    "os_name": "os_name {}",
    "python_version": "python_version {}",
    "markers": "{}",
}


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        # A number stays text, so that an unquoted 2.10 never becomes 2.1.
        return tomllib.loads(text, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise unreadable(path, f"not usable as TOML: {error}") from error


def table_at(document: dict[str, Any], dotted_key: str, path: Path) -> dict[str, Any]:
    for key in dotted_key.split("."):
        document = document.get(key, {})
        if not isinstance(document, dict):
            raise unreadable(path, f"`{dotted_key}` should be a table")
    return document


def ignore_sources(tables: object, path: Path, listing: Listing) -> None:
    """The indexes that Pipenv, Poetry and uv list. Nearly every Pipfile lists the usual one."""
    if isinstance(tables, list):
        for table in tables:
            url = str(table.get("url", "")) if isinstance(table, dict) else ""
            if url and not is_public_index(url):
                listing.report.ignore_index(url, path)


def parse_dependency(
    name: str, value: object, path: Path, listing: Listing, versions: Callable[[str], SpecifierSet]
) -> Entry | None:
    """`versions` reads the format's own syntax for ranges."""
    table = value if isinstance(value, dict) else {"version": value}
    try:
        wanted = str(table.get("version", "*"))
        entry = Entry(
            canonicalize_name(name, validate=True),
            name if wanted == "*" else f"{name} {wanted}",
            path,
            extras=split_extras(str(table.get("extras", ""))),
            marker=_marker(table, versions),
            editable=table.get("editable", table.get("develop")) is True,
        )
        if address := _address(table):
            return locate(entry, address, listing)
        return replace(entry, versions=versions(wanted))
    except ValueError as error:
        raise unreadable(path, f"the entry for {quote(name)} is not a requirement") from error


def _marker(table: dict[str, Any], versions: Callable[[str], SpecifierSet]) -> str:
    parts = [form.format(table[key]) for key, form in _MARKER_KEYS.items() if key in table]
    for clause in sorted(versions(str(table.get("python", "*"))), key=str):
        variable = "python_full_version" if clause.version.count(".") > 1 else "python_version"
        parts.append(f"{variable} {clause.operator} '{clause.version}'")
    return str(Marker(" and ".join(f"({part})" for part in parts))) if parts else ""


def _address(table: dict[str, Any]) -> str:
    if "git" not in table:
        return str(next((table[key] for key in ("path", "file", "url") if key in table), ""))
    address = re.sub(r"^(git\+)?", "git+", str(table["git"]))
    if ref := next((table[key] for key in ("rev", "ref", "tag", "branch") if key in table), ""):
        address += f"@{ref}"
    return address + (f"#subdirectory={table['subdirectory']}" if "subdirectory" in table else "")
