"""`provision tree`."""

import sys
from typing import Annotated

import typer

from provisioner.cli import arguments
from provisioner.cli.arguments import JsonFlag, NameOption, option
from provisioner.cli.render.output import emit
from provisioner.cli.render.packages import (
    OnePlatform,
    label,
    lock_data,
    opened_lock,
    package_data,
)
from provisioner.commands.tree import Row, make_tree

# By whether the package is the last of its siblings: its own branch, and the line below it.
_LINES = {False: ("├── ", "│   "), True: ("└── ", "    ")}
_PLAIN_LINES = {False: ("|-- ", "|   "), True: ("+-- ", "    ")}


def tree(
    package: Annotated[str, typer.Argument(metavar="[NAME]", help="Start from this package.")] = "",
    invert: Annotated[bool, option("Show what needs each, not what it needs.", "--invert")] = False,
    depth: Annotated[
        int | None, option("Show only this many levels.", "--depth", "-d", "N")
    ] = None,
    name: NameOption = "",
    platform: OnePlatform = "",
    as_json: JsonFlag = False,
) -> None:
    if depth is not None and depth < 0:
        raise arguments.wrong("--depth can't be negative.", "0 shows only the top level.")
    lock = opened_lock(name, platform)
    found = make_tree(lock, package, invert=invert, depth=depth)
    packages = [
        package_data(node)
        | {"needs": [*map(package_data, node.needs)]}
        | {"needed_by": [*map(package_data, node.needed_by)]}
        for node in found.nodes
    ]
    lines = [f"{lock.stored.name} on {lock.platform}", *map(_line, found.rows)]
    if any(row.is_repeat for row in found.rows):
        lines.append("(*) shown above")
    data = {"roots": [*map(package_data, found.roots)], "packages": packages}
    emit(as_json, lock_data(lock) | data, "\n".join(lines))


def _line(row: Row) -> str:
    lines = _LINES if "utf" in sys.stdout.encoding.lower() else _PLAIN_LINES
    margin = "".join(lines[is_last][1] for is_last in row.is_last[:-1])
    branch = lines[row.is_last[-1]][0] if row.is_last else ""
    repeat_mark = " (*)" if row.is_repeat else ""
    return margin + branch + label(row.node) + repeat_mark
