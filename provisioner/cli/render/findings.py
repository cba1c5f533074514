"""The findings of `explain` and `doctor`, as text and as JSON."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from provisioner.cli.invocation import Subject
from provisioner.cli.render.output import reporter
from provisioner.cli.render.problems import fixes_text
from provisioner.doctor.environment import PythonEnvironment
from provisioner.doctor.report import DoctorReport
from provisioner.environment.status import Status
from provisioner.failure.findings import CAUSES, HARMLESS, errors_in
from provisioner.problems import Problem

_LABEL_WIDTH = 8
_TOPICS = (
    "Python", "Lock", "TensorFlow", "Packages", "System", "Visual C++", "Driver", "GPU",
    "Libraries", "XLA", "Import", "Computing", "Program",
)  # fmt: skip
_TOPIC_WIDTH = 12
_FAULTS_IN_FULL = 5  # so that the report fits one screen


def spell_for(owner: Status | PythonEnvironment | None) -> None:
    """From now on, fixes are commands for that environment."""
    if isinstance(owner, Status):
        reporter.is_about(Subject(owner.name, str(owner.project.root)))
    elif owner:
        reporter.is_about(Subject(python=str(owner.python), is_shared=bool(owner.shared_kind)))


def finding_data(finding: Problem) -> dict[str, Any]:
    fixes, about = reporter.spell(finding), finding.details._asdict()
    return {
        "cause": finding.code,
        "message": finding.message,
        **{key: value for key, value in about.items() if value or key == "certain"},
        "fix": fixes_text(fixes, backticks=True),
        "fixes": [fix.to_json() for fix in fixes],
    }


def render_findings(findings: Sequence[Problem]) -> str:
    """The faults in the order given, then what is harmless. Empty when there are none."""
    sections: list[list[str]] = []
    shown: set[str] = set()
    for first, likewise in _grouped(errors_in(findings)):
        label = "Maybe:" if not first.details.certain else "Also:" if sections else "Cause:"
        lines = [f"{label:<{_LABEL_WIDTH}}{CAUSES[first.code]} [{first.code}]"]
        lines += _entry("", f"{first.message}\n{likewise}")
        lines += _entry("  Seen:", first.details.evidence) + _fixes("  Fix:", [first], shown)
        sections.append(lines)
    if harmless := [finding for finding in findings if finding.code == HARMLESS]:
        sections.append(["Harmless:"])
        for each in harmless:
            sections[-1] += _entry("  -", each.message) + _entry("  Seen:", each.details.evidence)
    return "\n\n".join(map("\n".join, sections))


def render_report(report: DoctorReport) -> str:
    """What `doctor` saw, then the faults, and last what to do."""
    lines = []
    for topic in sorted(report.rows, key=_TOPICS.index):
        lines += _entry(topic, "\n".join(report.rows[topic]), _TOPIC_WIDTH)
    for note in (finding for finding in report.findings if finding.code == HARMLESS):
        lines += _entry("Note", note.message, _TOPIC_WIDTH) + _fixes(
            "", [note], set(), _TOPIC_WIDTH
        )
    if not (groups := _grouped(report.faults)):
        return "\n".join([*lines, "", "No fault found."])
    lines.append("")
    for first, likewise in groups[:_FAULTS_IN_FULL]:
        seen = first.details.evidence and f"Seen: {first.details.evidence}"
        text = " ".join(filter(None, [f"{first.message} [{first.code}]", likewise, seen]))
        lines += _entry("Fault:" if first.details.certain else "Maybe:", text)
    if rest := [first for first, _ in groups[_FAULTS_IN_FULL:]]:
        names = (f"{f.details.package or f.details.library} [{f.code}]".strip() for f in rest)
        lines += _entry("Also:", f"{', '.join(names)}. --json has each in full.")
    return "\n".join([*lines, "", *_fixes("Fix:", report.faults, set())])


def _grouped(faults: list[Problem]) -> list[tuple[Problem, str]]:
    """Several missing files with one fix are one problem: the first, and a word on the rest."""

    def problem(fault: Problem) -> tuple[object, ...]:
        about = fault.details
        same = bool(about.library) or fault.message
        return fault.code, about.program, fault.fixes, about.certain, same

    groups = []
    for _, (first, *others) in groupby(faults, problem):
        names = ", ".join(other.details.library for other in others)
        groups.append((first, names and f"Likewise {names}."))
    return groups


def _fixes(
    label: str, findings: Iterable[Problem], shown: set[str], indent: int = _LABEL_WIDTH
) -> list[str]:
    """Each once, though several findings may share it. A finding's later ones are alternatives."""
    lines = []
    for finding in findings:
        texts = (f.text(verbose=reporter.verbose, backticks=True) for f in reporter.spell(finding))
        for number, text in enumerate(text for text in texts if text not in shown):
            lines += _entry("-".rjust(len(label)) if number and label else label, text, indent)
            shown.add(text)
    return lines or _entry(label, "As above." if label and shown else "", indent)


def _entry(label: str, text: str, indent: int = _LABEL_WIDTH) -> list[str]:
    """Wrapped to the terminal, but never inside a command, which must survive copying."""
    width = max(40, min(shutil.get_terminal_size().columns - 1, 100))
    lines: list[str] = []
    for paragraph in text.splitlines():
        lines += textwrap.wrap(
            re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), paragraph),
            width,
            initial_indent=("" if lines else label).ljust(indent),
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return [line.replace("\0", " ") for line in lines]
