"""`provision repair`: planning, carrying out and taking back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from provisioner.doctor.environment import PythonEnvironment, inspect
from provisioner.doctor.examination import DoctorOptions, examine
from provisioner.doctor.report import DoctorReport
from provisioner.errors import ProvisionError
from provisioner.problems import Fix, Problem, Repair, Retry
from provisioner.repair.applying import NOT_CARRIED_OUT, TAKEN_BACK, apply, undo
from provisioner.repair.journal import Journal
from provisioner.repair.plan import (
    RepairOptions,
    RepairPlan,
    plan_repair,
    require_repairable,
)
from provisioner.reporting import Reporter
from provisioner.system.cache import cache_part, file_lock, is_free
from provisioner.system.files import digest_of


@contextmanager
def exclusive_repair(
    environment: PythonEnvironment, reporter: Reporter
) -> Iterator[PythonEnvironment]:
    """Yield the environment, freshly read, which no other repair may change until the block ends.

    Raise if it is one that may not be repaired.
    """
    require_repairable(environment)
    key = digest_of(os.path.normcase(environment.prefix.resolve()), 16)
    lock = file_lock(cache_part("tmp") / f"repair-{key}.lock")  # it leaves no trace in the prefix
    if not is_free(lock):
        reporter.say("Waiting for another repair of this environment")
    with lock:
        yield inspect(environment.python)  # another repair may have ended meanwhile


def prepare(
    environment: PythonEnvironment, options: RepairOptions, dry_run: bool, reporter: Reporter
) -> tuple[RepairPlan, bool]:
    """Return the repair's plan, and whether an interrupted repair had to be taken back first.

    The user isn't asked before that undoing, but gets a warning. A dry run may change nothing, so
    it is refused if there is such a repair.
    """
    journal = Journal.latest(environment.prefix)
    if not journal or journal.entries.complete:
        return plan_repair(environment, options, reporter), False

    if dry_run:
        fix = Fix("Take it back first", Repair(options=("--undo",)))
        raise ProvisionError("repair-interrupted", "An earlier repair was interrupted.", fix)
    undo(environment, journal)
    reporter.warn(Problem(TAKEN_BACK, "An earlier repair was interrupted, so it was taken back."))
    return plan_repair(inspect(environment.python), options, reporter), True


def carry_out(
    plan: RepairPlan, options: RepairOptions, yes: bool, reporter: Reporter
) -> DoctorReport:
    """Apply the plan, if the user agrees or gave `yes`, and return what `doctor` then finds.

    Without that yes it raises. An empty plan asks nothing. `doctor` computes nothing on the GPU,
    and a missing GPU is no fault.
    """
    if not plan.is_empty:
        if not (yes or reporter.confirm("Go ahead?", unattended=False)):
            fix = Fix("Go ahead", Retry(("--yes",)))
            raise ProvisionError("not-confirmed", NOT_CARRIED_OUT, fix)
        apply(plan, reporter)

    checks = DoctorOptions(
        allow_no_gpu=True,
        compute=False,
        ignored_caps=options.ignored_caps,
        cpu_only=options.source == "none",
    )
    return examine(inspect(plan.environment.python), checks)


def take_back(environment: PythonEnvironment, dry_run: bool) -> Journal:
    """Undo the environment's last repair, unless it is a dry run, and return that one's journal.

    Raise if there is none.
    """
    journal = Journal.latest(environment.prefix)
    if not journal:
        raise ProvisionError("nothing-to-undo", f"{environment.prefix} has no repair to take back.")
    if not dry_run:
        undo(environment, journal)
    return journal
