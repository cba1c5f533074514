"""Installing what `create` or `add` has locked, once the add-ons that were asked for work."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Protocol

from provisioner.environment.locked import LockedEnvironment
from provisioner.problems import Problem, Retry
from provisioner.project import saving
from provisioner.project.project import Project
from provisioner.reporting import Reporter
from provisioner.system.host import Host
from provisioner.workflow.result import EnvironmentResult


class Installer(Protocol):
    def __call__(
        self, locked: LockedEnvironment, *, then: Callable[[], None] | None
    ) -> EnvironmentResult:
        """If `then` raises, the old environment comes back."""


def install_proven(
    locked: LockedEnvironment,
    install: Installer,
    asked: Collection[str],
    movable: Collection[str],
    host: Host,
    reporter: Reporter,
) -> EnvironmentResult:
    """Those of `asked` that aren't `movable` were typed, and one of them that fails is refused."""
    if not asked:
        return install(locked, then=None)
    from provisioner.failure.symptoms import reason_to_store
    from provisioner.fix.add_ons import AddOnFails, add_on_check, refusal
    from provisioner.fix.oracle import Step
    from provisioner.workflow.relock import with_changes_since

    steps, failing = list[Step](), list[str]()
    with add_on_check(asked, movable, host, reporter) as check:
        # A trial stops once it is past one failure, so the whole check runs again after each cure.
        while True:
            try:
                result = install(locked, then=partial(check.run, locked))
                break
            except AddOnFails as failed:
                stage, problem = check.search(locked, failed.run)
            if problem and problem.details.package not in movable:
                raise refusal(problem)
            if problem:
                reporter.warn(_without_retries(problem))
                failing.append(problem.details.package)
                check.asked = set(check.asked) - {*failing}
            steps += stage.steps
            locked = with_changes_since(stage.locked)
    for step in steps:
        reason = f"an add-on failed: {reason_to_store(step.failure)}"
        saving.note_reason(Project(locked.project.root), locked.name, step.change.edit, reason)
    return replace(result, add_ons=check.checked, failing=failing)


def _without_retries(problem: Problem) -> Problem:
    """The command has gone through, so there is nothing to run again."""
    return problem._replace(
        fixes=tuple(f for f in problem.fixes if not isinstance(f.action, Retry))
    )
