"""TensorFlow itself, in a child: the import, the GPUs it lists, and what it computes on one."""

import json
import os
import re
import signal
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.doctor.report import DoctorReport, DoctorSubject
from provisioner.failure.rules.fixes import written
from provisioner.failure.rules.rulebook import checks
from provisioner.problems import Fix, Problem
from provisioner.system.host import RUNTIME_DIR
from provisioner.system.processes import run_child
from provisioner.system.urls import redact

TIME_LIMIT = 300


class ExerciseStep(NamedTuple):
    name: str
    result: float | None = None
    error: str = ""

    @property
    def summary(self) -> str:
        """The exception's own line, which text of any length may follow."""
        raised = re.findall(r"^[\w.]*(?:Error|Exception): .*", self.error, re.MULTILINE)
        line = raised[-1] if raised else self.error.strip().rpartition("\n")[2]
        return textwrap.shorten(redact(line), 200, placeholder="...")


class ExerciseRun(NamedTuple):
    steps: dict[str, ExerciseStep]
    log: str
    timed_out: bool
    msvc_runtime: Path | None = None  # the copy that was loaded, on Windows

    @property
    def imported(self) -> bool:
        return not self.steps["import"].error


def operations_for(minor: str, platform: str) -> list[str]:
    table = checks()["operations"].get(platform, {})
    return [name for name, releases in table.items() if minor in SpecifierSet(releases)]


def exercise(
    python: Path, operations: list[str], device: str = "GPU:0", time_limit: float = TIME_LIMIT
) -> ExerciseRun:
    """A crash or a hang is the error of the step that it happened in."""
    # The whole log, and only as much of the GPU's memory as is needed.
    variables = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "0", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    request = json.dumps({"device": device, "operations": operations})
    command = [python, RUNTIME_DIR / "exercise.py"]
    outcome = run_child(
        command, env=variables, stdin=request, timeout=time_limit, keep_pythonpath=True
    )
    lines = outcome.stdout.splitlines()
    events = [json.loads(line) for line in lines if line.startswith(('{"starting"', '{"name"'))]
    steps = {event["name"]: ExerciseStep(**event) for event in events if "name" in event}
    if outcome.status != 0 or not events or "starting" in events[-1]:
        name = events[-1].get("starting", "driver") if events else "import"
        steps[name] = ExerciseStep(name, error=_ending(outcome.status))
    said = [line for line in lines if not line.startswith('{"')]  # cuDNN's last words
    msvc = (Path(json.loads(line)["msvc"]) for line in lines if line.startswith('{"msvc"'))
    log = "\n".join([outcome.stderr, *said])
    return ExerciseRun(steps, log, outcome.status is None, next(msvc, None))


def _ending(status: int | None) -> str:
    if status is None:
        return "The process ran out of time"
    with suppress(ValueError):
        if status < 0:
            return f"The process crashed: {signal.strsignal(-status)}"
    signed = status - (1 << 32) if status >= 1 << 31 else status  # as Windows' programs print it
    return f"The process crashed with exit code {signed}"


def failure_findings(subject: DoctorSubject, error: str, log: str) -> list[Problem]:
    """The step's own error says more than the log, which a healthy run fills with warnings too."""
    return subject.explained(error) or subject.explained(log)


def check_results(
    subject: DoctorSubject, run: ExerciseRun, operations: list[str], report: DoctorReport
) -> None:
    verdicts = {}
    for step in (run.steps[name] for name in operations if name in run.steps):
        # Written so that NaN fails.
        agrees = step.result is not None and step.result <= checks()["tolerance"]
        verdicts[step.name] = "agrees" if agrees else "fails" if step.error else "differs"
        problem = "fails" if step.error else "gives other numbers than the CPU"
        fallback = subject.fault(
            "computation-failed",
            f"The {step.name} test {problem} on the GPU.",
            Fix("Close other programs that use the GPU, update the NVIDIA driver and restart."),
            written("versions"),
            evidence=step.summary or f"off by {step.result:.2g} of the largest value",
        )
        if not agrees:
            explained = failure_findings(subject, step.error, run.log) if step.error else []
            # The code that failed is ours, so "this code is for another release" doesn't apply.
            explained = [each for each in explained if each.details.package not in DISTRIBUTIONS]
            report.add(*(explained or [fallback]))
    report.facts["computation"] = verdicts
    if set(verdicts.values()) == {"agrees"}:
        report.row("Computing", f"{', '.join(verdicts)}: the GPU agrees with the CPU")
    else:
        report.row("Computing", ", ".join(f"{name} {word}" for name, word in verdicts.items()))
