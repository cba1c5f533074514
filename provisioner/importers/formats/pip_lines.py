"""Parsing one requirement in pip's syntax, wherever it is written."""

import re
from dataclasses import replace
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from provisioner.catalog.names import canonical
from provisioner.importers.formats.addresses import from_address, split_extras
from provisioner.importers.listing import Entry, Listing, quote, unreadable
from provisioner.system.urls import without_credentials

_NAME_AT_ADDRESS = re.compile(
    r"(?P<name>[A-Za-z0-9][\w.-]*)\s*(?:\[(?P<extras>[^\]]*)\])?"
    r"\s*@\s*(?P<address>\w[\w+]*:/.+|[./].*)"
)
_NAME_AND_VERSIONS = re.compile(r"(?P<name_and_extras>[\w.-]+(?:\s*\[[^\]]*\])?)(?P<versions>.*)")
# How a URL, a repository or a path starts.
_ADDRESS = re.compile(r"[\w+]+://|file:|git\+|git@|[./\\]|[A-Za-z]:[/\\]|[\w.-]+[/\\]", re.I)
_ARCHIVE = re.compile(r"\S+\.(whl|tar\.gz|zip)$")
_TRAILING_EXTRAS = re.compile(r"\[([^\[\]]*)\]$")


def parse_versions(text: str) -> SpecifierSet:
    """Parse a range of versions in PEP 440's syntax, or raise ValueError.

    The slips that older tools let pass are corrected, such as `=>1.x` for `>=1`. A bare `1.2` is
    that very version, and "" or `*` allows any.
    """
    text = text.strip().strip("()")
    text = re.sub(r"(?<=[\w*])\s+(?=[<>!=~])", ",", text)  # `>=1 <2` lacks its comma
    clauses = re.sub(r"\s", "", text).lower().split(",")
    corrected = [_corrected_clause(clause) for clause in clauses if clause not in ("", "*", "==*")]
    return SpecifierSet(",".join(corrected))


def _corrected_clause(clause: str) -> str:
    """Return one comparison of a range of versions, such as `=>1.x`, as PEP 440 spells it."""
    clause = clause.replace("=>", ">=").replace("=<", "<=")
    clause = re.sub(r"^=?(?=v?\d)", "==", clause)  # `1.2` and `=1.2` mean `==1.2`
    clause = re.sub(r"(\.[x*])+$|(?<=\d)\*$", ".*", clause)  # `1.x`, `1.*.*` and `1*` mean `1.*`
    if not clause.startswith(("==", "!=")):  # only those two take a wildcard
        clause = clause.removesuffix(".*")
    return re.sub(r"^~=(\d+)$", r"==\1.*", clause)  # `~=` needs two numbers


def parse_requirement(
    text: str, file: Path, listing: Listing, *, place: str = "", editable: bool = False
) -> Entry | None:
    """Return the entry for one requirement of `file`, or raise if `text` is none.

    None means that it names an address that can't be followed, as the listing's report then says.
    `place` names the line in errors, in place of the file. `editable` means that it followed `-e`.
    The entry's name is normalised, and is empty if a path or an address doesn't tell it.
    """
    try:
        return _parse(text.strip(), file, listing, editable)
    except (ValueError, RecursionError) as error:
        raise unreadable(
            place or file,
            f"{quote(without_credentials(text))} is not a requirement",
            "Write it like `numpy==1.19.5`, or put # before it.",
        ) from error


def parse_requirements(texts: object, file: Path, listing: Listing) -> list[Entry]:
    """Return the entries for a list of requirements, or for one text with one on each line.

    `texts` is a value from `file`, and any other kind of value is an error. So is a line that is no
    requirement. Comments are skipped, and an address that can't be followed is only reported.
    """
    items = [texts] if isinstance(texts, str) else texts
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise unreadable(file, f"expected a list of requirements, found {quote(texts)}")

    lines = [strip_comment(line) for item in items for line in item.splitlines()]
    entries = [parse_requirement(line, file, listing) for line in lines if line]
    return [entry for entry in entries if entry]


def python_entry(text: object, file: Path) -> Entry:
    """Return the entry for Python itself, at the version or range `text` that `file` gives.

    A bare `3.8` becomes `==3.8`, and not the series. Raise if `text` is no version or range.
    """
    try:
        return Entry("python", f"Python {text}", file, parse_versions(str(text)))
    except ValueError as error:
        raise unreadable(file, f"{quote(text)} is not a version of Python") from error


def strip_comment(line: str) -> str:
    """Return the line without its comment. A `#` inside a word, as in a URL, starts none."""
    return re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()


def _parse(text: str, file: Path, listing: Listing, editable: bool) -> Entry | None:
    """Return the entry for one requirement of `file`, or raise ValueError.

    It may be `name @ address`, an address or a path alone, or a name with versions. None means
    that its address can't be followed, as the listing's report then says.
    """
    body, marker = _split_marker(text)
    entry = Entry("", text, file, marker=marker, editable=editable)

    if named := _NAME_AT_ADDRESS.fullmatch(body):
        entry = replace(entry, name=canonical(named["name"]), extras=split_extras(named["extras"]))
        return from_address(entry, named["address"], listing)

    if editable or _ADDRESS.match(body) or _ARCHIVE.match(body):
        extras = _TRAILING_EXTRAS.search(body)
        if extras:
            body = body[: extras.start()]
            entry = replace(entry, extras=split_extras(extras[1]))
        return from_address(entry, body.strip("\"'"), listing)

    parts = _NAME_AND_VERSIONS.fullmatch(body)
    if not parts:
        raise ValueError(text)
    requirement = Requirement(parts["name_and_extras"])
    return replace(
        entry,
        name=canonical(requirement.name),
        versions=parse_versions(parts["versions"]),
        extras=frozenset(requirement.extras),
    )


def _split_marker(text: str) -> tuple[str, str]:
    """Return a requirement without its environment marker, and that marker or "".

    The marker is spelled as `packaging` does. Raise ValueError if it isn't valid.
    """
    # A URL may hold a semicolon, so there only one beside a space counts.
    separator = r";\s|\s;" if "://" in text else ";"
    body, *rest = re.split(separator, text, maxsplit=1)
    if rest and rest[0].strip():
        return body.strip(), str(Marker(rest[0]))
    return body.strip(), ""
