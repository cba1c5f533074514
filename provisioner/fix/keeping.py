"""Making a proven stage the project's own."""

from dataclasses import replace

from provisioner.environment.locked import read_environment
from provisioner.errors import ProvisionError
from provisioner.failure.symptoms import reason_to_store
from provisioner.fix.change import combined
from provisioner.fix.oracle import ProgramOracle, Stage
from provisioner.fix.progress import is_same
from provisioner.fix.run import Run
from provisioner.fix.source import forget_sources
from provisioner.fix.trials import Trials
from provisioner.install.installer import InstallOptions
from provisioner.problems import Problem
from provisioner.project import saving
from provisioner.project.project import Project
from provisioner.reporting import Reporter
from provisioner.system.host import Host
from provisioner.workflow.apply import apply
from provisioner.workflow.cuda_choice import without_cuda_if_no_card
from provisioner.workflow.relock import path_warnings
from provisioner.workflow.workspace import exclusive


def without_needless_steps(stage: Stage, trials: Trials) -> Stage:
    """A later cure may do an earlier one's work too."""
    last = stage.steps[-1]
    start = Stage((), trials.origin, last.run)
    oracle = ProgramOracle(trials, start, last.failure, is_controlled=True)
    for step in stage.steps[:-1]:
        others = tuple(each for each in stage.steps if each is not step)
        later = stage.steps[stage.steps.index(step) + 1 :]
        fewer = combined(each.change for each in others)
        if fewer.edit == stage.change.edit and not step.change.reinstalls:
            stage = stage._replace(steps=others)
        elif any(each.change.moves_something for each in later) and trials.has_more:
            found = oracle.experiment(fewer)
            if found.after and _fails_no_more(found.after.run, stage.run):
                stage = found.after._replace(steps=others)
    return stage


def _fails_no_more(one: Run, other: Run) -> bool:
    return all(any(is_same(each, known) for known in other.failures) for each in one.failures)


def save(
    stage: Stage, held: Stage, warnings: list[Problem], host: Host, reporter: Reporter
) -> Stage:
    """Installs it in the place of `held`, and writes the request, its reasons and the lock."""
    name = stage.locked.name
    with exclusive(reporter) as project:
        now = read_environment(project, name)
        is_as_asked = now.request.to_table() == held.locked.request.to_table()
        if not is_as_asked or now.lock_text != held.locked.lock_text:
            message = "provision.toml or the lock was changed while the trials ran, so their "
            message += f"cure wasn't saved: {stage.change}."
            raise ProvisionError("edited-meanwhile", message, "Run the same command again.")
        new = replace(
            stage.locked, project=project, local=now.local, stored_lock_text=now.lock_text
        )
        reporter.warn(*warnings)
        if new.plan and new.lock:
            reporter.warn(*path_warnings(new.plan, new.lock, project.root))
        is_damaged = stage.change.reinstalls != held.change.reinstalls
        apply(without_cuda_if_no_card(new, host), reporter, InstallOptions(reinstall=is_damaged))
        for step in stage.steps:
            reason = f"fix: {reason_to_store(step.failure)}"
            saving.note_reason(Project(project.root), name, step.change.edit, reason)
    forget_sources()
    return stage._replace(locked=read_environment(Project(project.root), name), is_saved=True)
