"""Installing what `create` or `add` has locked, once the add-ons that were asked for work."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Protocol

from provisioner.environment.locked import LockedEnvironment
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
    from provisioner.workflow.relock import with_changes_since

    with add_on_check(asked, movable, host, reporter) as check:
        try:
            result = install(locked, then=lambda: check.run(locked))
            return replace(result, add_ons=check.checked)
        except AddOnFails as failed:
            stage, problem = check.search(locked, failed.run)
    if problem and problem.details.package not in movable:
        raise refusal(problem)
    result = install(with_changes_since(stage.locked), then=None)
    for step in stage.steps:
        reason = f"an add-on failed: {reason_to_store(step.failure)}"
        saving.note_reason(Project(locked.project.root), locked.name, step.change.edit, reason)
    if problem:
        reporter.warn(problem._replace(fixes=problem.fixes[1:]))
        return replace(result, failing=problem.details.package)
    return replace(result, add_ons=check.checked)
