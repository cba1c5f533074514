"""`provision repair`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from provisioner.catalog.components import licences
from provisioner.catalog.names import canonical
from provisioner.cli import arguments
from provisioner.cli.arguments import CudaDirOption, IgnoreCapOption, JsonFlag, Words, option, wrong
from provisioner.cli.render.findings import finding_data, render_report, spell_for
from provisioner.cli.render.output import emit, reporter
from provisioner.cli.render.results import change_lines
from provisioner.commands.repair import carry_out, held, prepare, take_back
from provisioner.doctor.environment import PythonEnvironment, inspect
from provisioner.problems import Repair
from provisioner.python_env.interpreters import find_python
from provisioner.repair.plan import RepairOptions, RepairPlan
from provisioner.system.prefix import OWN_FOLDER, this_platform

_SOURCES = "Where CUDA comes from: auto, pip, conda, or none to repair only dependencies."


def repair(
    python: Annotated[
        str, option("The environment's python, folder or conda name.", "--python", "EXE")
    ],
    sources: Annotated[Words, option(_SOURCES, "--source", "SOURCE")] = None,
    cuda_dir: CudaDirOption = None,
    channel: Annotated[
        Words, option("A conda channel to search too; repeatable.", "--channel", "NAME")
    ] = None,
    ignore_cap: IgnoreCapOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take the last repair back.")] = False,
    as_json: JsonFlag = False,
) -> None:
    source = arguments.sources(sources).get(this_platform(), "")
    if (source == "system") != bool(cuda_dir) and source:
        raise wrong("--cuda-dir is the source `system`.", "Give --cuda-dir without --source.")
    options = RepairOptions(
        "" if cuda_dir else source,
        list(map(Path, arguments.local(None, cuda_dir).cuda_dirs)),
        arguments.channels(channel, Path.cwd()),
        frozenset(map(canonical, ignore_cap or ())),
    )
    if undo and options != RepairOptions():
        raise wrong("--undo takes the last repair back as a whole.", "Give it only --python.")
    found = inspect(find_python(python))
    spell_for(found.status or found)
    with held(found, reporter) as environment:
        if undo:
            return _undo(environment, dry_run, as_json)
        plan = prepare(environment, options, dry_run, reporter)
        if dry_run:
            text = "There is nothing to repair." if plan.is_empty else _plan_text(plan)
            return emit(as_json, _plan_data(plan) | {"changed": False}, text)
        data = _plan_data(plan) | {"changed": not plan.is_empty}
        if not plan.is_empty:
            reporter.say(_plan_text(plan))
        report = carry_out(plan, options, yes, reporter)
    done = "The changes are made, but faults remain." if report.faults else "Repaired."
    back = f"{done} To take it back: {reporter.command(Repair(options=('--undo',)))}"
    ending = "There is nothing that repair can change." if plan.is_empty else back
    data["findings"] = list(map(finding_data, report.findings))
    emit(as_json, data, f"{render_report(report)}\n{ending}")
    raise typer.Exit(1 if report.faults else 0)


def _undo(environment: PythonEnvironment, dry_run: bool, as_json: bool) -> None:
    journal = take_back(environment, dry_run)
    changes = _changes({name: pair[::-1] for name, pair in journal.entries.versions.items()})
    lines = [f"{'Would take' if dry_run else 'Took'} back the last repair of {environment.prefix}"]
    if journal.number > 1:
        lines[0] += ". --undo again takes back the one before it."
    data = {"python": environment.python, "changes": changes, "changed": not dry_run}
    emit(as_json, data, "\n".join(lines + change_lines(changes)))


def _changes(versions: dict[str, list[str]]) -> list[dict[str, str | None]]:
    return [
        {"package": name, "from": before or None, "to": after or None}
        for name, (before, after) in versions.items()
    ]


def _plan_data(plan: RepairPlan) -> dict[str, Any]:
    return {
        "python": plan.environment.python,
        "tensorflow": plan.release and plan.release.minor,
        "source": plan.supply.source if plan.supply else None,
        "changes": _changes(plan.versions),
        "private": plan.private,
        "hook": plan.writes_hook,
        "mends_kernels": plan.patches_kernels,
        "programs": {other.program.row.name: other.wheels for other in plan.others},
    }


def _plan_text(plan: RepairPlan) -> str:
    environment, private = plan.environment, plan.private
    names = [f"TensorFlow {plan.release.minor}"] if plan.release else []
    names += [other.program.needs.who for other in plan.others]
    lines = [f"The plan for {' and '.join(names)} in {environment.prefix}:"]
    lines += change_lines(_changes(plan.versions))
    if private:
        packages = ", ".join(f"{name} {version}" for name, version in sorted(private.items()))
        lines.append(f"  + in {environment.prefix / OWN_FOLDER}, for TensorFlow alone: {packages}")
    if plan.supply:
        where = " and ".join(map(str, plan.supply.cuda_dirs)) or "the environment"
        lines.append(f"  + a start-up hook that points TensorFlow at the libraries in {where}")
    if plan.msvc:
        lines.append("  + a start-up hook that loads that Visual C++ runtime before any other")
    for program, wheels, _ in plan.others:
        if packages := ", ".join(f"{name} {version}" for name, version in wheels.items()):
            lines.append(f"  + in {program.private}, for {program.row.label} alone: {packages}")
        lines.append(f"  + a start-up hook that points {program.row.label} at its libraries")
    if plan.patches_kernels:
        lines.append("  ~ TensorFlow's prebuilt kernels, patched for this GPU in a 1 GB copy")
    if plan.release:
        lines.append("  + constraints that keep a later `pip install` from breaking TensorFlow")
    coming = [*plan.install, *private, *(name for other in plan.others for name in other.wheels)]
    return "\n".join(lines + licences(coming))
