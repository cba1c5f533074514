"""`provision outdated`."""

from typing import Annotated

import typer

from provisioner.cli.arguments import JsonFlag, NameOption, Words
from provisioner.cli.render.output import emit, reporter, table
from provisioner.cli.render.packages import (
    OnePlatform,
    lock_data,
    opened_lock,
    package_data,
    reasons_data,
)
from provisioner.cli.render.problems import command_for, typed
from provisioner.commands.outdated import Outdated, find_outdated
from provisioner.problems import Command


def outdated(
    packages: Annotated[
        Words, typer.Argument(metavar="[NAME]...", help="Only these packages.", show_default=False)
    ] = None,
    name: NameOption = "",
    platform: OnePlatform = "",
    as_json: JsonFlag = False,
) -> None:
    lock = opened_lock(name, platform)
    found = find_outdated(lock, packages or [], reporter)
    moving = tuple(word for each in found if each.can_move for word in ("-P", each.node.name))
    upgrade = Command("lock", moving, lock.stored.name)
    command = command_for(upgrade, reporter.invocation) if moving else None
    rows = [
        package_data(each.node)
        | {"possible": each.possible, "newest": each.newest, "held_by": reasons_data(each.held_by)}
        for each in found
    ]
    text = _table(found) if found else f"Nothing in {lock.stored.name} has a newer version."
    if command:
        text += f"\nTo take the possible ones: {typed(command)}"
    emit(as_json, lock_data(lock) | {"packages": rows, "command": command}, text)


def _table(found: list[Outdated]) -> str:
    """Those that can move come first. Each further reason has a row of its own."""
    rows = [["Package", "Locked", "Possible", "Newest", "Held because"]]
    for each in sorted(found, key=lambda each: not each.can_move):
        first, *more = [reason.text for reason in each.held_by] or [""]
        name = f"{each.node.name} (conda)" if each.node.is_conda else each.node.name
        possible = each.possible if each.can_move else "-"
        rows.append([name, each.node.version, possible, each.newest, first])
        rows += [["", "", "", "", text] for text in more]
    return table(rows)
