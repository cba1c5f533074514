"""`provision why`."""

from typing import Annotated

import typer

from provisioner.cli.arguments import JsonFlag, NameOption
from provisioner.cli.render.output import emit, reporter, styled
from provisioner.cli.render.packages import (
    OnePlatform,
    label,
    lock_data,
    opened_lock,
    package_data,
    reasons_data,
)
from provisioner.commands.why import Answer, explain_version
from provisioner.reporting import some_of

_MOST_BOUNDS = 12


def why(
    package: Annotated[str, typer.Argument(metavar="NAME", help="A package in the lock.")],
    name: NameOption = "",
    platform: OnePlatform = "",
    as_json: JsonFlag = False,
) -> None:
    lock = opened_lock(name, platform)
    answers = explain_version(lock, package)
    packages = [
        package_data(each.node)
        | {"reasons": reasons_data(each.reasons)}
        | {"paths": [[node.name for node in path] for path in each.paths]}
        for each in answers
    ]
    emit(as_json, lock_data(lock) | {"packages": packages}, "\n".join(map(_text, answers)))


def _text(answer: Answer) -> str:
    """Of many that need it, those with a bound come first, and the rest share a line."""
    dependants = [reason for reason in answer.reasons if reason.kind == "dependency"]
    bounded = [reason for reason in dependants if reason.allowed][:_MOST_BOUNDS]
    rest = [reason for reason in dependants if reason not in bounded and not reporter.verbose]
    rest = rest if rest[1:] else []
    lines = [reason.text for reason in answer.reasons if reason not in rest]
    if rest:
        lead = "also needed by" if bounded else "needed by"
        lines.append(f"{lead} {some_of([r.by for r in rest], 8)}")
    paths = [" -> ".join(node.name for node in path) for path in answer.paths if path[2:]]
    lines += [f"it comes in through {path}" for path in paths[: None if reporter.verbose else 3]]
    lines = lines or ["conda supplies it in place of a package that has no wheel"]
    return "\n  ".join([styled(label(answer.node)), *lines])
