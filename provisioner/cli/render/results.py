"""The text and JSON that the changing commands share."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from provisioner.cli.render.output import emit, installed_line, reporter
from provisioner.problems import Sync
from provisioner.reporting import plural
from provisioner.workflow.result import EnvironmentResult

if TYPE_CHECKING:
    from provisioner.planning.plan import Plan

_MOST_CHANGE_LINES = 12


def plan_data(plan: "Plan") -> dict[str, Any]:
    platforms = {
        name: {
            "source": target.source,
            "build": target.build.name,
            "distribution": target.distribution,
            "cuda": target.stack.cuda if target.stack else None,
            "cudnn": target.stack.cudnn if target.stack else None,
            "libraries": target.build.libraries,
            "nvcc": target.compiler.nvcc if target.compiler else None,
        }
        for name, target in plan.targets.items()
    }
    return {
        "tensorflow": plan.tensorflow,
        "python": plan.request.python,
        "verified": plan.is_verified,
        "platforms": platforms,
        "as_of": plan.request.as_of or None,
        "compat": plan.request.compat or None,
        "overrides": plan.request.overrides,
        "requirements": plan.request.requirements,
        "conda_requirements": plan.request.conda_requirements,
    }


def result_data(result: EnvironmentResult) -> dict[str, Any]:
    return {
        "name": result.name,
        "tensorflow": result.tensorflow,
        "python": result.python,
        **(plan_data(result.plan) if result.plan else {}),
        "lock": result.project.lock_path(result.name),
        "lock_written": result.lock_written,
        "lock_changes": result.lock_changes,
        "prefix": result.prefix,
        "changed": result.changed,
        "installed_by_hand": result.by_hand,
        "program": result.program,
        "add_ons": result.add_ons,
        "checked": result.checked
        and {**asdict(result.checked), "tensorflow": result.import_needs == ""},
    }


def by_hand_lines(result: EnvironmentResult) -> list[str]:
    if not result.by_hand:
        return []
    packages = ", ".join(f"{name} {version}" for name, version in result.by_hand.items())
    return [
        f"Installed by hand, and not in the lock: {packages}",
        "  `provision add` locks a package; `provision sync --exact` removes them all.",
    ]


def change_lines(changes: list[dict[str, str | None]]) -> list[str]:
    """Once, though several platforms may share a change."""
    lines = []
    for change in changes:
        before, after = change["from"], change["to"]
        again = " (again)" if before == after else ""
        versions = f"{before} -> {after}{again}" if before and after else before or after
        sign = "~" if before and after else "+" if after else "-"
        lines.append(f"  {sign} {change['package']} {versions}")
    return list(dict.fromkeys(lines))


def _short_change_lines(result: EnvironmentResult) -> list[str]:
    """Where there are many, the new packages that nobody asked for by name are only counted."""
    lines = change_lines(result.lock_changes)
    if len(lines) <= _MOST_CHANGE_LINES or reporter.verbose or not result.plan:
        return lines
    asked = result.plan.request.package_names
    brought = {c["package"] for c in result.lock_changes if not c["from"]} - asked
    lines = change_lines([c for c in result.lock_changes if c["package"] not in brought])
    count = f"  + {plural(len(brought), 'other package')}; --verbose lists them"
    return [*lines, count] if brought else lines


def emit_result(as_json: bool, result: EnvironmentResult) -> None:
    lines = _short_change_lines(result)
    lock = result.project.lock_path(result.name).name
    if result.lock_written or not result.prefix:
        lines.append(f"Wrote {lock}" if result.lock_written else f"{lock} is up to date")
    if result.add_ons:
        lines.append(f"Imported {', '.join(result.add_ons)} beside TensorFlow")
    if result.prefix:
        lines.append(installed_line(result.name, result.prefix, changed=result.changed))
    elif result.lock_written:
        lines.append(f"To install it: {reporter.command(Sync(name=result.name))}")
    emit(as_json, result_data(result), "\n".join(lines + by_hand_lines(result)))
