"""`provision fix`."""

from pathlib import Path
from typing import Annotated

import typer

from provisioner.catalog.names import canonical
from provisioner.cli import arguments
from provisioner.cli.arguments import JsonFlag, NameOption, Words, option
from provisioner.cli.invocation import Subject
from provisioner.cli.render.findings import finding_data
from provisioner.cli.render.fixing import summary
from provisioner.cli.render.output import emit, reporter
from provisioner.commands import fix as command
from provisioner.errors import UsageError
from provisioner.problems import Command
from provisioner.system.urls import redact

_REQUEST = "As for create"


def fix(
    context: typer.Context,
    words: Annotated[list[str], typer.Argument(metavar="CMD...", help="Such as: python train.py")],
    name: NameOption = "",
    from_path: Annotated[
        Path | None, option("First create from this project or environment.", "--from", "PATH")
    ] = None,
    yes: Annotated[bool, option("Answer every question with yes.", "--yes", "-y")] = False,
    tries: Annotated[int, option("Make at most this many trials.", "N")] = command.USUAL_TRIES,
    timeout: Annotated[
        float | None, option("A program that runs this long has passed.", "SECONDS")
    ] = None,
    tf: Annotated[str, option("Start from this release.", "VERSION", group=_REQUEST)] = "",
    python: Annotated[str, option("Start from this Python.", "VERSION", group=_REQUEST)] = "",
    source: Annotated[
        Words, option("Where CUDA comes from, or none.", "SOURCE", group=_REQUEST)
    ] = None,
    with_: Annotated[
        Words, option("Also install this; repeatable.", "--with", "REQ", group=_REQUEST)
    ] = None,
    override: Annotated[
        Words, option("Use this whatever other packages ask for.", "REQ", group=_REQUEST)
    ] = None,
    without: Annotated[Words, option("Leave this package out.", "NAME", group=_REQUEST)] = None,
    wsl: arguments.WslFlag = False,
    as_json: JsonFlag = False,
) -> None:
    if tries < 0 or not (timeout is None or timeout > 0):
        raise UsageError("usage", "--tries takes 0 or more, and --timeout a number above 0.")
    root = command.project_root(from_path)
    typed = arguments.request_in(context, root)
    left_out = tuple(map(canonical, arguments.plain(without, "package name")))
    options = command.FixOptions(
        root, name, from_path, typed, left_out, yes, tries, timeout, output_aside=as_json, wsl=wsl
    )
    result = command.fix(words, options, arguments.host("", ""), reporter)
    reporter.is_about(Subject(name=result.name))
    again = reporter.command(Command("run", tuple(words), result.name))
    reporter.say(f"\n{summary(result, again)}")  # standard output is the program's
    for finding in result.findings:
        reporter.show(finding, reporter.spell(finding))
    data = {
        "name": result.name,
        "outcome": result.outcome,
        "changes": [{"change": c.change, "because": redact(c.because)} for c in result.changes],
        "moved": [{"package": m.package, "from": m.old, "to": m.new} for m in result.moved],
        "tries": [
            {"error": redact(t.error), "change": t.change, "verdict": t.verdict, "kept": t.kept}
            for t in result.tries
        ],
        "overwritten": result.overwritten,
        "runs": result.runs,
        "seconds_running": round(result.seconds_running, 1),
        "findings": list(map(finding_data, result.findings)),
    }
    reporter.recorded.clear()  # what `create --from` found has a `changes` of its own
    emit(as_json, data, "")
    raise typer.Exit(int(result.outcome != "runs"))
