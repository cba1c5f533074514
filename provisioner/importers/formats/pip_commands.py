"""`pip install` and its like, as a Dockerfile or a notebook types them."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from provisioner.errors import ProvisionError
from provisioner.importers.formats import requirements_txt, system_packages
from provisioner.importers.formats.pip_lines import parse_requirement
from provisioner.importers.listing import Entry, Listing
from provisioner.importers.rules import is_tensorflow
from provisioner.system.files import read_text
from provisioner.system.urls import without_credentials

_INSTALL = re.compile(r"\bpip[\d.]{0,5} ++(?:-[\w-]++ ++){0,9}install ([^\n&|#`]{1,20000}+)")
_TAKES_VALUE = re.compile(
    r"-[cefirt]|--(requirement|constraint|editable|target|prefix|root|src|proxy|cert|timeout|retries"
    r"|find-links|trusted-host|(extra-)?index-url|default-timeout|upgrade-strategy|cache-dir"
    r"|(no|only)-binary|progress-bar|use-feature|use-deprecated|platform|python(-version)?)"
)
_ADDRESS = re.compile(r"(git\+\w+|https?)://")
_BY_NAME = re.compile(
    r"[A-Za-z][\w.-]*(\[[\w,-]*\])?([<>=!~][^/$]*)?(?<!\.whl)(?<!\.gz)(?<!\.zip)(?<!\.txt)"
)


# The text of a file that a command names, and the file that holds that text.
Finder = Callable[[str], tuple[str, Path] | None]


def read_commands(text: str, path: Path, listing: Listing, find: Finder | None = None) -> None:
    """What such commands install is evidence: it gives way to the code and to the lists."""
    text = re.sub(r"\\\n|[\t\xa0]", " ", text)
    system_packages.read_commands(text, path, listing)
    for entry in installed_by(text, path, listing, find):
        (listing.stated if is_tensorflow(entry.name) else listing.mentioned).append(entry)


def installed_by(
    text: str, path: Path, listing: Listing, find: Finder | None = None
) -> list[Entry]:
    entries = []
    for option, word in _arguments(text):
        if option in ("-r", "--requirement"):
            entries += _included(word, path, listing, find or partial(find_below, [path.parent]))
        elif option in requirements_txt.INDEX_OPTIONS:
            listing.report.ignore_index(word, path, option)
        elif option in ("", "-e") and _ADDRESS.match(word):
            listing.report.lose(
                without_credentials(word), f"only {path.name} installs it; --with adds it"
            )
        elif not option and _BY_NAME.fullmatch(word):
            with suppress(ProvisionError):
                entries += filter(None, [parse_requirement(word, path, listing)])
    return [replace(entry, guessed=True) for entry in entries]


def named_by(text: str, path: Path) -> list[Entry]:
    """The packages and addresses that such commands name themselves. Nothing is reported."""
    entries: list[Entry] = []
    for option, word in _arguments(text):
        is_address = option in ("", "-e") and _ADDRESS.match(word)
        if is_address or (not option and _BY_NAME.fullmatch(word)):
            with suppress(ProvisionError):
                entries += filter(None, [parse_requirement(word, path, Listing(path))])
    return [replace(entry, guessed=True) for entry in entries if not entry.path]


def _arguments(text: str) -> Iterator[tuple[str, str]]:
    """Each word after `pip install`, with the option whose value it is, if any."""
    for arguments in _INSTALL.findall(text):
        words: list[str] = []
        with suppress(ValueError):
            lexer = shlex.shlex(arguments, posix=True, punctuation_chars=";")
            lexer.whitespace_split = True
            words = [p for w in lexer for p in (w.split("=", 1) if w.startswith("--") else [w])]
        for before, word in zip(["", *words], words, strict=False):
            if word == ";" or re.match(r"\d?>", word):
                break
            yield before if _TAKES_VALUE.fullmatch(before) else "", word


def find_below(folders: list[Path], name: str) -> tuple[str, Path] | None:
    """A command may name it by its path on another machine, of which only the end holds here."""
    parts = [part for part in name.split("/") if part]
    files = (folder.joinpath(*parts[n:]) for n in range(len(parts)) for folder in folders)
    file = next(filter(os.path.isfile, files), None)
    return (read_text(file), Path(os.path.normpath(file))) if file else None


def _included(name: str, path: Path, listing: Listing, find: Finder) -> list[Entry]:
    report, is_needed = listing.report, path == listing.source or not listing.tensorflow
    try:
        text, file = find(name) or ("", None)
        if file and file != path and file in report.files:
            return []
        if file and is_needed:
            requirements_txt.read_lines(text, file, inner := Listing(file, report))
            return inner.entries
        reason = "the project's own lists come first" if file else "it isn't in the project"
    except ProvisionError as error:
        reason = error.message.rstrip(".")
    (report.lose if is_needed else report.drop)(
        f"-r {without_credentials(name)} in {path.name}", reason
    )
    return []
