"""An `Edit` as options: of the command that was typed, or of the one that changes a project."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from provisioner.catalog.builds import DEFAULT_BUILD
from provisioner.catalog.names import canonical
from provisioner.cli.render.command_line import CommandLine, options_of
from provisioner.errors import ProvisionError
from provisioner.planning import moving
from provisioner.problems import Edit, Retry
from provisioner.project.request import FIELDS, Field, Request
from provisioner.project.requirements import CondaSpec, Requirement, name_in
from provisioner.project.root import find_root
from provisioner.system.paths import dotted_path
from provisioner.system.prefix import this_platform

_LEFT_TO_PLANNING = {"sources": "auto", "builds": DEFAULT_BUILD}


def edited(line: CommandLine, edit: Edit, platforms: Sequence[str] = ()) -> CommandLine:
    """`line` takes a request's options, as `create` does. `platforms` are those that it is for."""
    for flag, kind in (("--with", Requirement), ("--with-conda", CondaSpec)):
        kept = (t for t in line.values(flag) if canonical(name_in(t, kind)) not in edit.drop)
        line = line.replacing(flag, [(flag, text) for text in kept])
    if line.has("--from") or line.verb == "fix":
        gone = sorted(set(edit.drop) - Request("").updated(edit).package_names)
        line = replace(line, options=(*line.options, *(("--without", name) for name in gone)))
    typed = edit.set.get("platforms", line.values("--platform"))
    platforms = [*typed, *edit.add.get("platforms", ())] or platforms or [this_platform()]
    for name, value in edit.set.items():
        line = line.replacing(FIELDS[name].flag, _options(FIELDS[name], value, platforms))
    for name, value in edit.add.items():
        row = FIELDS[name]
        new = _options(row, value, platforms)
        kept = (text for text in line.values(row.flag) if not _gives_way(row, text, new))
        options = [*dict.fromkeys([*((row.flag, text) for text in kept), *new])]
        is_default = options == [(row.flag, _LEFT_TO_PLANNING.get(name))]
        line = line.replacing(row.flag, [] if is_default else options)
    return line


def can_take(line: CommandLine, edit: Edit) -> bool:
    """Whether the command has options for it. Only `create` starts from an empty request."""
    flags = [FIELDS[name].flag for name in (*edit.set, *edit.add)]
    typed = {canonical(name_in(text)) for text in line.values("--with")}
    empties = [n for n, value in edit.set.items() if not value and not line.has(FIELDS[n].flag)]
    replaces = [name for name in edit.set if FIELDS[name].kind not in ("text", "switch")]
    can_drop = typed.issuperset(edit.drop) or line.verb == "fix"
    is_typable = takes(line, (*flags, *edit.retry.add)) and can_drop
    return is_typable and all(edit.add.get("sources", {}).values()) and not (empties or replaces)


def takes(line: CommandLine, words: Sequence[str]) -> bool:
    return all(word in options_of(line.verb) for word in words if word.startswith("--"))


def changing(stored: Request, wanted: Request) -> CommandLine:
    """The plainest command that makes a project's request into the wanted one."""
    edit = stored.diff(wanted)
    if not (edit.set or edit.add):
        return CommandLine("remove" if edit.drop else "sync", arguments=edit.drop)
    caps = edit.add.get("ignore_caps", ())
    for name, flags in (("requirements", ()), ("conda_requirements", (("--conda",),))):
        new = [each for each in getattr(wanted, name) if each not in getattr(stored, name)]
        reached = moving.edited(stored, Edit(add={name: new, "ignore_caps": caps}))
        if new and reached.diff(wanted) == Edit() and not any(t.startswith("-") for t in new):
            options = (*flags, *(("--ignore-cap", cap) for cap in caps))
            return CommandLine("add", options, tuple(map(_as_typed, new)))
    more = {name: set(value) for name, value in edit.add.items()}
    if not (edit.set or edit.drop) and more == dict.fromkeys(
        ("platforms", "sources"), more.get("platforms")
    ):
        return edited(CommandLine("lock"), edit, wanted.platforms)
    if edit == Edit({"compiler": True}):
        return edited(CommandLine("upgrade"), edit)
    # `upgrade` empties what doesn't go with the new release, so that needs no option.
    move, upgrade = Edit({"tensorflow": wanted.tensorflow}), CommandLine("upgrade")
    rest = moving.edited(stored, move).diff(wanted)
    move = rest._replace(set={**move.set, **rest.set})
    if can_take(upgrade, move):
        return edited(upgrade, move, wanted.platforms)
    return replacing(wanted)


def replacing(wanted: Request) -> CommandLine:
    return edited(CommandLine("create"), Edit(vars(wanted))).retried(Retry(("--force",)))


def _options(row: Field, value: Any, platforms: Sequence[str]) -> list[tuple[str, ...]]:
    if not value:
        return []
    if row.kind == "switch":
        return [(row.flag,)]
    if row.kind == "by-platform":
        words = {platform: word or _LEFT_TO_PLANNING[row.name] for platform, word in value.items()}
        if len(alike := set(words.values())) == 1 and words.keys() >= set(platforms):
            return [(row.flag, alike.pop())]
        return [(row.flag, f"{platform}={word}") for platform, word in words.items()]
    return [(row.flag, _as_typed(text)) for text in ([value] if row.kind == "text" else value)]


def _gives_way(row: Field, typed: str, new: list[tuple[str, ...]]) -> bool:
    """Whether one of the new options speaks of the same package or platform."""
    values = [value for _, value in new]
    if row.kind == "by-platform":
        return bool({"", typed.rpartition("=")[0]} & {v.rpartition("=")[0] for v in values})
    with suppress(ProvisionError):
        if row.kind == "packages":
            return typed not in row.joined([row.item(typed)], values)
    return False


def _as_typed(text: str) -> str:
    """A folder is stored relative to the project, and typed relative to the current one."""
    lead = "-e " if text.startswith("-e ") else ""
    if not text.startswith(".", len(lead)) or (root := find_root()) == Path.cwd():
        return str(text)
    path, bracket, extras = text.removeprefix(lead).partition("[")
    return f"{lead}{dotted_path(root / path, Path.cwd())}{bracket}{extras}"
