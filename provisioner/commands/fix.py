"""`fix`: get the environment ready, cure the program's failures, and say what is true of it."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from provisioner.catalog.releases import version_key
from provisioner.commands.fix_setup import Setup
from provisioner.commands.upgrade import with_usual_name
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.errors import MovingToWsl
from provisioner.failure.models import ModelFailure
from provisioner.fix import gpu
from provisioner.fix.change import Kept
from provisioner.fix.consent import Consent, NeedsAYes
from provisioner.fix.cure import CureFinder
from provisioner.fix.disturbance import Move, moves
from provisioner.fix.loop import Fixer
from provisioner.fix.program import Program
from provisioner.fix.report import Outcome, Retries, conclude
from provisioner.fix.scratch.paths import home_of_copy
from provisioner.fix.scratch.project_files import listing, overwritten
from provisioner.fix.search import Verdict
from provisioner.fix.trials import Limits, Trials, Try
from provisioner.importers.project_folder import project_folder
from provisioner.launch.descendants import tidied_if_killed
from provisioner.problems import Edit, Fix, Problem, Retry, distinct
from provisioner.project.project import Project
from provisioner.project.request import Request
from provisioner.project.root import MANIFEST_NAME, find_root
from provisioner.reporting import Reporter
from provisioner.system.cache import scratch_folder
from provisioner.system.host import Host

USUAL_TRIES = 100
_OF_THE_REQUEST = ("--tf", "--python", "--source", "--with", "--override", "--without")


class FixOptions(NamedTuple):
    root: Path
    name: str = ""
    from_path: Path | None = None
    typed: Request = Request("")  # what `create`'s options say
    without: tuple[str, ...] = ()
    yes: bool = False
    tries: int = USUAL_TRIES
    timeout: float | None = None
    output_aside: bool = False  # the program's standard output goes to standard error
    wsl: bool = False


@dataclass
class FixResult:
    name: str
    outcome: Outcome = "runs"
    changes: list[Kept] = field(default_factory=list)
    moved: list[Move] = field(default_factory=list)
    asked: set[str] = field(default_factory=set)  # the packages that provision.toml names
    compat: str = ""  # if it was set
    tries: list[Try] = field(default_factory=list)
    findings: list[Problem] = field(default_factory=list)
    overwritten: list[str] = field(default_factory=list)  # the project's files
    was_stopped: bool = False  # whether the last run was
    runs: int = 0
    seconds_running: float = 0.0


def fix(command: list[str], options: FixOptions, host: Host, reporter: Reporter) -> FixResult:
    consent, result = Consent(reporter, options.yes), FixResult(options.name)
    try:
        _get_ready(command, options, result, consent, host, reporter)
    except MovingToWsl as moving:
        raise MovingToWsl(moving.action, Retry(without=("--from", *_OF_THE_REQUEST))) from None
    except NeedsAYes as asked:
        fixes = (Fix("Allow it", _again(options, result, "--yes")), *asked.others)
        message = f"The fix needs your yes. {asked.question}"
        result.outcome = "needs-you"
        result.findings = [Problem("fix-needs-consent", message, fixes, "error")]
        return result
    origin = read_environment(Project.find(), result.name)
    consent.note_pythons_origin(origin, host)
    files = listing(origin.project.root)
    reporter.say("Running the program. If it fails, changes are tried on a copy of the project.")
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        program = Program(
            command, scratch, reporter, sys.stderr if options.output_aside else sys.stdout
        )
        stack.callback(program.close)
        copy = home_of_copy(origin.project.root, scratch)
        stack.enter_context(tidied_if_killed(program.mark, scratch, copy))
        trials = Trials(origin, program, host, scratch, reporter, Limits(options.tries))
        stack.callback(trials.close)
        fixer = Fixer(
            program, CureFinder(trials, consent, host, scratch, reporter), options.timeout
        )
        fixer.fix()
        _conclude(fixer, options, result, host)
    result.findings += _models_that_hold_back(fixer, origin)
    _summarise(fixer, trials, origin, result)
    result.runs, result.seconds_running = program.runs, program.seconds
    ours = (origin.project.manifest_path.name, origin.lock_path.name)
    result.overwritten = [
        name for name in overwritten(files, origin.project.root) if name not in ours
    ]
    result.name = with_usual_name(fixer.stage.locked, origin.release.minor, reporter)
    return result


def project_root(from_path: Path | None) -> Path:
    """Where provision.toml is, or is to be."""
    root = find_root()
    return root if from_path or (root / MANIFEST_NAME).exists() else project_folder(root)


def _get_ready(
    command: list[str],
    options: FixOptions,
    result: FixResult,
    consent: Consent,
    host: Host,
    reporter: Reporter,
) -> None:
    asked = (options.name, options.from_path, options.typed, options.without, options.wsl)
    setup = Setup(options.root, *asked, consent, host, reporter)
    try:
        setup.get_ready(command, options.tries)
    finally:
        result.name = setup.name
    result.changes += setup.cures
    result.tries += [Try(e.because, e.change, Verdict.PASSES, kept=True) for e in setup.cures]


def _conclude(fixer: Fixer, options: FixOptions, result: FixResult, host: Host) -> None:
    more = str(max(options.tries * 2, USUAL_TRIES))
    retries = Retries(_again(options, result, "--yes"), _again(options, result, "--tries", more))
    cured = [step.failure for step in fixer.stage.steps]
    result.outcome, result.findings = conclude(fixer.stage.run, cured, fixer.dead_ends, retries)
    if result.outcome == "runs" and (faults := gpu.faults(fixer.stage, host)):
        result.outcome, result.findings = "needs-you", [*faults, *result.findings]
    elif result.outcome == "runs" and (note := gpu.on_the_cpu(fixer.stage, host)):
        result.findings.append(note)


def _models_that_hold_back(fixer: Fixer, origin: LockedEnvironment) -> list[Problem]:
    """Where a model's failure was cured by going back, or would be after a yes."""
    cures = [(step.change, step.failure) for step in fixer.stage.steps]
    cures += [(each.cure.change, each.diagnosis.failure) for each in fixer.dead_ends if each.cure]
    return distinct(
        problem
        for change, failure in cures
        if _goes_back(change.edit, origin.release.minor)
        for problem in ModelFailure(failure, origin.project.root, None).holding_back()
    )


def _goes_back(edit: Edit, minor: str) -> bool:
    new = edit.set.get("tensorflow") or minor
    return bool(edit.set.get("compat")) or version_key(new) < version_key(minor)


def _summarise(fixer: Fixer, trials: Trials, origin: LockedEnvironment, result: FixResult) -> None:
    stage = fixer.stage
    result.changes += [Kept(str(step.change), step.failure.headline) for step in stage.steps]
    if origin.no_cuda and not stage.locked.no_cuda:
        result.changes.append(Kept("NVIDIA's libraries", "a GPU that TensorFlow didn't find"))
    for each in trials.tries:
        each.kept = (each.change, each.error) in result.changes
    result.tries += trials.tries
    result.moved, result.asked = moves(origin, stage.locked), stage.locked.request.package_names
    if stage.locked.request.compat != origin.request.compat:
        result.compat = stage.locked.request.compat
    result.was_stopped = stage.run.was_stopped


def _again(options: FixOptions, result: FixResult, *words: str) -> Retry:
    """The environment isn't made a second time, nor taken back to what was typed."""
    requests = Project.find().requests
    if result.name not in requests or (options.typed, options.from_path) == (Request(""), None):
        return Retry(words, words[:1])
    naming = ("--name", result.name) if len(requests) > 1 else ()
    return Retry((*naming, *words), (*words[:1], "--from", "--name", *_OF_THE_REQUEST))
