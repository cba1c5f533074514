"""`provision repair`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from provisioner.catalog.components import licences
from provisioner.catalog.names import canonical
from provisioner.cli import arguments
from provisioner.cli.arguments import (
    CudaDirOption,
    IgnoreCapOption,
    JsonFlag,
    Words,
    option,
    usage_error,
)
from provisioner.cli.render.findings import finding_data, render_report, spell_fixes_for
from provisioner.cli.render.output import emit, reporter
from provisioner.cli.render.results import change_lines
from provisioner.commands.repair import carry_out, exclusive_repair, prepare, take_back
from provisioner.doctor.environment import PythonEnvironment, inspect
from provisioner.doctor.report import DoctorReport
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
    """Repair the environment that `python` names, show the plan only, or undo the last repair.

    After a repair, the exit status is 1 if a fault remains.
    """
    options = _repair_options(sources, cuda_dir, channel, ignore_cap)
    if undo and options != RepairOptions():
        raise usage_error("--undo takes the last repair back as a whole.", "Give it only --python.")
    found = inspect(find_python(python))
    spell_fixes_for(found.status or found)

    with exclusive_repair(found, reporter) as environment:
        if undo:
            _undo(environment, dry_run, as_json)
            return

        plan, has_undone = prepare(environment, options, dry_run, reporter)
        data = _plan_data(plan)
        if dry_run:
            text = "There is nothing to repair." if plan.is_empty else _plan_text(plan)
            emit(as_json, {**data, "changed": False}, text)
            return

        data["changed"] = has_undone or not plan.is_empty
        if not plan.is_empty:
            reporter.say(_plan_text(plan))
        report = carry_out(plan, options, yes, reporter)

    data["findings"] = [finding_data(finding) for finding in report.findings]
    emit(as_json, data, f"{render_report(report)}\n{_last_line(plan, report, has_undone)}")
    raise typer.Exit(1 if report.faults else 0)


def _repair_options(
    sources: Words, cuda_dirs: list[Path] | None, channels: Words, ignored_caps: Words
) -> RepairOptions:
    """Return the options that --source, --cuda-dir, --channel and --ignore-cap give, checked.

    The source `system` needs --cuda-dir, and no other source goes with it. The result's `source` is
    this platform's, and "" for `system` and "auto".
    """
    source = arguments.sources(sources).get(this_platform(), "")
    is_system = source == "system"
    if source and is_system != bool(cuda_dirs):
        raise usage_error("--cuda-dir is the source `system`.", "Give --cuda-dir without --source.")
    return RepairOptions(
        source="" if cuda_dirs else source,
        cuda_dirs=[Path(folder) for folder in arguments.local(None, cuda_dirs).cuda_dirs],
        channels=arguments.channels(channels, Path.cwd()),
        ignored_caps=frozenset(map(canonical, ignored_caps or ())),
    )


def _last_line(plan: RepairPlan, report: DoctorReport, has_undone: bool) -> str:
    """Return the line that says how the repair went, by the `report` that was made after it.

    `has_undone` says that an interrupted repair was taken back first.
    """
    if plan.is_empty and has_undone:
        return "The interrupted repair is taken back. There is nothing else that repair can change."
    if plan.is_empty:
        return "There is nothing that repair can change."
    verdict = "The changes are made, but faults remain." if report.faults else "Repaired."
    return f"{verdict} To take it back: {reporter.command(Repair(options=('--undo',)))}"


def _undo(environment: PythonEnvironment, dry_run: bool, as_json: bool) -> None:
    """Take back the environment's last repair, unless it is a dry run, and print what changes."""
    journal = take_back(environment, dry_run)
    reverted = {name: [new, old] for name, (old, new) in journal.entries.versions.items()}
    changes = _changes(reverted)

    heading = f"{'Would take' if dry_run else 'Took'} back the last repair of {environment.prefix}"
    if journal.number > 1:
        heading += ". --undo again takes back the one before it."
    data = {"python": environment.python, "changes": changes, "changed": not dry_run}
    emit(as_json, data, "\n".join([heading, *change_lines(changes)]))


def _changes(versions: dict[str, list[str]]) -> list[dict[str, str | None]]:
    """Return each package's change for --json. `versions` holds [before, after]; "" is none."""
    return [
        {"package": name, "from": before or None, "to": after or None}
        for name, (before, after) in versions.items()
    ]


def _plan_data(plan: RepairPlan) -> dict[str, Any]:
    """Return the plan of a repair for --json."""
    return {
        "python": plan.environment.python,
        "tensorflow": plan.release.minor if plan.release else None,
        "source": plan.supply.source if plan.supply else None,
        "changes": _changes(plan.versions),
        "private": plan.private,
        "hook": plan.writes_hook,
        "mends_kernels": plan.patches_kernels,
        "programs": {other.program.row.name: other.wheels for other in plan.others},
    }


def _plan_text(plan: RepairPlan) -> str:
    """Return the plan of a repair as text: a line for each change, and the licences that apply."""
    prefix = plan.environment.prefix
    names = [f"TensorFlow {plan.release.minor}"] if plan.release else []
    names += [other.program.needs.who for other in plan.others]
    lines = [f"The plan for {' and '.join(names)} in {prefix}:"]
    lines += change_lines(_changes(plan.versions))

    if plan.private:
        packages = ", ".join(f"{name} {version}" for name, version in sorted(plan.private.items()))
        lines.append(f"  + in {prefix / OWN_FOLDER}, for TensorFlow alone: {packages}")
    if plan.supply:
        where = " and ".join(map(str, plan.supply.cuda_dirs)) or "the environment"
        lines.append(f"  + a start-up hook that points TensorFlow at the libraries in {where}")
    if plan.msvc:
        lines.append("  + a start-up hook that loads that Visual C++ runtime before any other")
    for other in plan.others:  # the programs besides TensorFlow that open NVIDIA's libraries
        label = other.program.row.label
        if other.wheels:
            packages = ", ".join(f"{name} {version}" for name, version in other.wheels.items())
            lines.append(f"  + in {other.program.private}, for {label} alone: {packages}")
        lines.append(f"  + a start-up hook that points {label} at its libraries")
    if plan.patches_kernels:
        lines.append("  ~ TensorFlow's prebuilt kernels, patched for this GPU in a 1 GB copy")
    if plan.release:
        lines.append("  + constraints that keep a later `pip install` from breaking TensorFlow")

    new_packages = [*plan.install, *plan.private]
    for other in plan.others:
        new_packages.extend(other.wheels)
    return "\n".join(lines + licences(new_packages))
