"""The versions that the package index has of a package. uv has no command that lists them."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from provisioner.engines import http
from provisioner.engines.uv import configured_indexes, default_index

_FORMATS = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"


@dataclass
class Published:
    """One version's files."""

    wheels: dict[tags.Tag, str] = field(default_factory=dict)  # each one's address
    has_source: bool = False
    pythons: SpecifierSet = field(default_factory=SpecifierSet)
    day: str = ""  # when its first file came out, as 2021-05-31; empty if the index doesn't say

    def supports(self, python: str) -> bool:
        return f"{python}.99" in self.pythons or python in self.pythons

    def has_wheel(self, python: str) -> bool:
        """For this machine."""
        return self.supports(python) and not _tags(python).isdisjoint(self.wheels)

    @property
    def is_compiled(self) -> bool:
        return any(tag.platform != "any" for tag in self.wheels)


@cache
def published(name: str) -> dict[Version, Published]:
    """The oldest first; nothing that was withdrawn, and a pre-release only if all are."""
    found: dict[Version, Published] = defaultdict(Published)
    for index in dict.fromkeys([*configured_indexes(), default_index()]):
        url = f"{index.rstrip('/')}/{name}/"
        url += "index.html" if index.startswith("file:") else ""
        for file in _files_on(http.read_page(url, _FORMATS)):
            with suppress(ValueError):
                _add(file, url, found)
    final = [version for version in found if not version.is_prerelease]
    return {version: found[version] for version in sorted(final or found)}


def _files_on(page: str) -> list[dict[str, Any]]:
    """Under the keys of the index's JSON form, in which alone most indexes give dates."""
    with suppress(ValueError, KeyError, TypeError):
        return list(json.loads(page)["files"])
    links = _Links()
    links.feed(page)
    return [
        {key.removeprefix("data-"): value for key, value in link.items()}
        | {"url": link.get("href"), "yanked": "data-yanked" in link}
        for link in links.found
    ]


def _add(file: dict[str, Any], page: str, found: dict[Version, Published]) -> None:
    name = unquote(urlsplit(file.get("url") or "").path.rpartition("/")[2])
    if file.get("yanked"):
        return
    if name.endswith(".whl"):
        _, version, _, wheel_tags = parse_wheel_filename(name)
        address = urldefrag(urljoin(page, file["url"])).url
        found[version].wheels |= dict.fromkeys(wheel_tags, address)
    else:
        version = parse_sdist_filename(name)[1]
        found[version].has_source = True
    if day := (file.get("upload-time") or "")[:10]:
        found[version].day = min(found[version].day or day, day)
    with suppress(InvalidSpecifier):  # old packages wrote ">=3.6.*"
        stated = re.sub(r"([<>]=?[\d.]+)\.\*", r"\1", file.get("requires-python") or "")
        found[version].pythons = SpecifierSet(stated)


@cache
def _tags(python: str) -> frozenset[tags.Tag]:
    version = tuple(map(int, python.split(".")[:2]))
    pure = tags.compatible_tags(version, f"cp{version[0]}{version[1]}")
    return frozenset([*tags.cpython_tags(version), *pure])


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[dict[str, str | None]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found += [dict(attrs)] if tag == "a" else []
