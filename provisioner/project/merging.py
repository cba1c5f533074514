"""A provision.toml that git couldn't merge, because two branches changed neighbouring lines."""

from pathlib import Path
from typing import Any

from provisioner.errors import ProvisionError
from provisioner.project.conflicts import has_conflicts, sides_of
from provisioner.project.editing import as_saved_in, with_table
from provisioner.project.manifest import parse_manifest
from provisioner.project.request import KEYS, UNORDERED, Request
from provisioner.project.requirements import merged
from provisioner.project.saving import replace_manifest
from provisioner.system.files import read_text

_FIX = "Keep the right lines, delete the markers, and run the command again."


def merge_manifest(path: Path) -> bool:
    """Keep what either branch asks for. Returns whether there was a conflict."""
    if not (path.exists() and has_conflicts(text := read_text(path))):
        return False
    sides = sides_of(text)
    try:
        ours, ancestor, theirs = (parse_manifest(side, path) for side in sides)
    except ProvisionError as error:
        message = f"{path} holds a merge conflict, and one side has a mistake. {error.message}"
        raise ProvisionError("manifest-invalid", message, _FIX) from error
    text = sides[0]
    for name, request in theirs.items():
        mine = ours.get(name)
        if mine or name not in ancestor:
            table = _both(path, mine, ancestor.get(name), request) if mine else request.to_table()
            text = with_table(text, name, mine.to_table() if mine else {}, table)
    parse_manifest(text, path)
    replace_manifest(path, as_saved_in(path, text))
    return True


def _both(path: Path, ours: Request, ancestor: Request | None, theirs: Request) -> dict[str, Any]:
    table = {}
    for key, field in KEYS.items():
        mine, was, other = (getattr(r, field) for r in (ours, ancestor or Request(""), theirs))
        if mine == other or other == was:
            table[field] = mine
        elif mine == was:
            table[field] = other
        elif key in (*UNORDERED, "platforms", "ignore-caps"):
            dropped = {*was} - ({*mine} & {*other})
            mine, other = ([item for item in side if item not in dropped] for side in (mine, other))
            table[field] = tuple(dict.fromkeys([*mine, *other]))
            if key in UNORDERED and (lost := {*mine} - {*merged(mine, other)} - {*other}):
                item = min(lost)
                rival = next(each for each in other if each.name == item.name)
                raise _disagreement(path, item, rival)
        else:
            raise _disagreement(path, f"{key} = {mine}", f"{key} = {other}")
    return Request(**table).to_table()


def _disagreement(path: Path, ours: str, theirs: str) -> ProvisionError:
    message = f"{path} holds a merge conflict: one branch asks for {ours}, the other for {theirs}."
    return ProvisionError("manifest-invalid", message, _FIX)
