"""Reading provision.toml."""

import datetime
import os
import re
import tomllib
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from provisioner.catalog.builds import BUILD_NAMES, DEFAULT_BUILD
from provisioner.catalog.platforms import platforms
from provisioner.errors import ProvisionError, require_known_format
from provisioner.problems import Fix
from provisioner.project.conflicts import conflict_error, has_conflicts
from provisioner.project.request import (
    COMPATS,
    FIELDS,
    KEYS,
    NAME_FIX,
    SOURCES,
    Field,
    Request,
    name_problem,
)
from provisioner.project.requirements import require_plain
from provisioner.system.files import read_text

FORMAT_VERSION = 1
# The keys that take one of a few words.
_CHOICES = {"source": SOURCES, "build": BUILD_NAMES, "compat": COMPATS}
# The keys whose text must match a pattern, each with that pattern and its description.
_FORMS = {
    "python": (r"\d+\.\d+(\.\d+)?", 'a version such as "3.8"'),
    "as-of": (r"\d{4}-\d\d-\d\d", 'a date such as "2021-06-30"'),
}


def read_toml(path: Path) -> dict[str, Any]:
    """Return the contents of one of the user's TOML files, in which floats stay text."""
    return _parse_toml(read_text(path), path)


def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    """Parse the text of the file `path`, or raise `manifest-invalid`.

    Floats stay as they were typed, since `2.10` is not `2.1`.
    """
    try:
        return tomllib.loads(text, parse_float=str)
    except tomllib.TOMLDecodeError as error:
        if has_conflicts(text):
            raise conflict_error("manifest-invalid", path) from error
        message = f"{path} isn't valid TOML: {error}."
        fix = 'Correct that line. Text needs straight quotes, as in tensorflow = "2.4.1".'
        if "\xa0" in _line_at(error, text):  # it can't be seen, so the line looks right
            message += " That line has a no-break space, as text copied from a web page often does."
            fix = "Type that line's spaces again."
        raise ProvisionError("manifest-invalid", message, fix) from error


def _line_at(error: tomllib.TOMLDecodeError, text: str) -> str:
    """Return the line of `text` that a TOML error names, or "" if it names none."""
    number = re.search(r"at line (\d+)", str(error))
    return text.split("\n")[int(number[1]) - 1] if number else ""


def read_manifest(path: Path) -> dict[str, Request]:
    """Return the requests in a provision.toml, by the name of their environment."""
    return parse_manifest(read_text(path), path)


def parse_default(text: str, path: Path) -> str:
    """Return the environment that provision.toml names as its `default`, or "".

    Commands take that one when they are given no name. `path` is only for error messages. Raises if
    the file has no environment of that name.
    """
    data = _parse_toml(text, path)
    top = _Table(path, text, "", data)
    name = top.scalar("default")
    known = data.get("environments", {})
    if name and name not in known:
        top.fail("default", f"names {name}", f"Choose from: {', '.join(known)}.")
    return name


def parse_manifest(text: str, path: Path) -> dict[str, Request]:
    """Check the text of a provision.toml, and return its requests by their environments' names.

    Empty text has none. A mistake raises `manifest-invalid`, but whether `default` names an
    environment isn't checked. `path` is only for error messages.
    """
    data = _parse_toml(text, path)
    top = _Table(path, text, "", data)

    written = data.get("version")
    version = written if type(written) is int else 0  # `isinstance` would let `true` pass
    require_known_format("manifest", path, version, FORMAT_VERSION)
    top.allow_only(("version", "default", "environments"))
    top.scalar("default")  # only to check it
    if data and version != FORMAT_VERSION:
        top.fail("version", f"must be {FORMAT_VERSION}", "Start the file with: version = 1")

    tables = data.get("environments", {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        top.fail("environments", 'must hold tables such as [environments."tf-2.4"]')
    return {name: _Table(path, text, name, table).request() for name, table in tables.items()}


class _Table:
    """Reads the values of one table of provision.toml, with errors that name the key and line."""

    def __init__(self, path: Path, text: str, name: str, values: dict[str, Any]) -> None:
        self.path = path
        self.text = text  # of the whole file
        self.name = name  # of the environment; "" for the top of the file
        self.values = values

    def request(self) -> Request:
        """Return the request that an environment's table holds, or raise `manifest-invalid`."""
        self._check_name_and_keys()

        named_platforms = self.items("platforms", str)
        chosen_platforms = tuple(
            dict.fromkeys(self.choice("platforms", each, platforms()) for each in named_platforms)
        )
        values = {name: self.field(row, chosen_platforms) for name, row in FIELDS.items()}
        values["platforms"] = chosen_platforms
        return Request(**values)

    def _check_name_and_keys(self) -> None:
        """Raise for an unusable environment name, a stray key or a missing `tensorflow`."""
        if problem := name_problem(self.name, windows=os.name == "nt"):
            self.fail(self.name, problem, NAME_FIX)
        for key, value in self.values.items():
            # Without quotes, [environments.tf-2.4] is a table `4` inside `tf-2`.
            if key[:1].isdigit() and isinstance(value, dict):
                self.fail(key, "splits the name", f'Quote it: [environments."{self.name}.{key}"]')
        if "default" in self.values:
            fix = "Move that line to the top of the file, below `version`."
            self.fail("default", "belongs to the whole project, not to one environment", fix)
        self.allow_only(KEYS)
        if not self.scalar("tensorflow"):
            self.fail("tensorflow", "is missing", 'Add a line such as: tensorflow = "2.10"')

    def field(self, row: Field, chosen_platforms: tuple[str, ...]) -> Any:
        """Return the checked value of the request's field `row`, which is empty if it is absent.

        `chosen_platforms` are those that the table lists.
        """
        key = row.key
        if row.kind == "switch":
            value = self.values.get(key, row.empty)
            if not isinstance(value, bool):
                self.fail(key, "must be true or false")
            return value
        if row.kind == "text":
            if key in _FORMS:
                pattern, form = _FORMS[key]
                return self.scalar(key, pattern, form)
            text = self.scalar(key)
            return self.choice(key, text, _CHOICES[key]) if text and key in _CHOICES else text
        if row.kind == "by-platform":
            return self._by_platform(key, chosen_platforms)
        parse = partial(require_plain, kind="channel") if key == "channels" else row.item
        return self.items(key, parse)

    def _by_platform(self, key: str, chosen_platforms: tuple[str, ...]) -> dict[str, str]:
        """Return the value of `source` or `build` for each platform, less any default build.

        The file may give a table, or one word for all of `chosen_platforms` (if empty, for all).
        """
        value = self.values.get(key, {})
        if not isinstance(value, dict):
            value = dict.fromkeys(chosen_platforms or platforms(), value)
        words = {
            self.choice(key, platform, platforms()): self.choice(key, word, _CHOICES[key])
            for platform, word in value.items()
        }
        if key == "build":
            return {platform: word for platform, word in words.items() if word != DEFAULT_BUILD}
        return words

    def scalar(self, key: str, pattern: str = ".*", form: str = "text in quotes") -> str:
        """Return a key's single value as stripped text, or "" if it is absent.

        A number or a date needs no quotes. Raises unless the text is empty or matches `pattern`,
        which `form` describes for the message.
        """
        value = self.values.get(key, "")
        text = str(value).strip()
        is_scalar = type(value) in (str, int, datetime.date)
        if not is_scalar or (text and not re.fullmatch(pattern, text)):
            self.fail(key, f"must be {form}")
        return text

    def items(self, key: str, parse: Callable[[str], str]) -> tuple[str, ...]:
        """Return a key's list of texts, each stripped and passed through `parse`.

        It is empty if the key is absent. An error from `parse` is raised as `manifest-invalid`.
        """
        values = self.values.get(key, [])
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            self.fail(key, 'must be a list of text, such as ["a", "b"]')
        try:
            return tuple(parse(value.strip()) for value in values)
        except ProvisionError as error:
            self.fail(key, f"has a mistake: {error.message.rstrip('.')}", *error.fixes)

    def choice(self, key: str, value: object, allowed: Collection[str]) -> str:
        """Return `value` in lower case, or raise an error about `key` if it isn't `allowed`."""
        word = str(value).strip().lower()
        if word not in allowed:
            self.fail(key, f"can't be {value!r}", f"Choose from: {', '.join(allowed)}.")
        return word

    def allow_only(self, keys: Collection[str]) -> None:
        """Raise if the table has any other key than these, and suggest the closest."""
        for key in self.values:
            if key not in keys:
                import difflib

                close = difflib.get_close_matches(key.lower(), keys, 1)
                fix = f"Did you mean `{close[0]}`?" if close else f"Known keys: {', '.join(keys)}."
                self.fail(key, "is not a known key", fix)

    def fail(self, key: str, problem: str, *fixes: Fix | str) -> NoReturn:
        """Raise `manifest-invalid` at the key's line. `problem` follows the key in the message."""
        place = f"{self.path}, line {self.line_of(key)}"
        fixes = fixes or ("Correct that line.",)
        raise ProvisionError("manifest-invalid", f"{place}: `{key}` {problem}.", *fixes)

    def line_of(self, key: str) -> int:
        """Return the number of the line that sets `key` in this table, or else of its header."""
        start, end = self._span()
        # The key, perhaps quoted and outside any comment, before `=`, a dot or a header's `]`.
        assignment = re.compile(
            rf"^([^#\n]*[\s{{,.\[])?[\"']?{re.escape(key)}[\"']?\s*[=.\]]", re.MULTILINE
        )
        found = assignment.search(self.text, start, end)
        position = found.end() if found else start
        return self.text.count("\n", 0, position) + 1

    def _span(self) -> tuple[int, int]:
        """Return where this table starts and ends in the text: all of it, if it has no header."""
        own_header = rf"^[^#\n]*environments\s*\.\s*[\"']?{re.escape(self.name)}[\"']?\s*[\].]"
        header = re.search(own_header, self.text, re.MULTILINE) if self.name else None
        if not header:
            return 0, len(self.text)
        any_header = re.compile(r"^\s*\[environments", re.MULTILINE)
        following = any_header.search(self.text, header.end())
        return header.start(), following.start() if following else len(self.text)
