"""`sync`: make the environment match the lock."""

from typing import TYPE_CHECKING, NamedTuple

from provisioner.environment.status import status_for_next_time
from provisioner.project.project import Local
from provisioner.reporting import Reporter
from provisioner.workflow.result import EnvironmentResult
from provisioner.workflow.workspace import exclusive, opened

if TYPE_CHECKING:
    from provisioner.system.host import Host


class SyncOptions(NamedTuple):
    local: Local = Local()
    locked: bool = False
    frozen: bool = False
    offline: bool = False
    exact: bool = False
    reinstall: bool = False
    compile_bytecode: bool = False


def sync(
    name: str, options: SyncOptions, reporter: Reporter, host: "Host | None" = None
) -> EnvironmentResult:
    """`host` is a machine that was described with --gpu."""
    status = status_for_next_time(opened(reporter), name)
    project, name, state = status.project, status.name, status.state
    asks_more = options.reinstall or options.compile_bytecode or host or options.local != Local()
    if not asks_more and status.needs_no_sync:
        return EnvironmentResult(project, name, state.tensorflow, state.python, status.prefix)

    from provisioner.system.host import detect_host
    from provisioner.system.processes import in_background

    find_host = in_background(lambda: host or detect_host())  # while the rest loads

    from provisioner.environment.locked import read_environment
    from provisioner.environment.orphans import orphan_warnings
    from provisioner.install.installer import InstallOptions
    from provisioner.locking.model import LockOptions
    from provisioner.workflow.apply import apply
    from provisioner.workflow.cuda_choice import offer_no_cuda

    with exclusive(reporter) as project:
        locked = read_environment(project, project.pick(name), options.local)
        # Another archive under the same name can't be installed from the lock at all.
        is_whole = locked.lock and not locked.lock.gaps()
        is_usable = is_whole and not any(package.sha256 for package in locked.changed_locally)
        if not (is_usable if options.frozen else locked.is_locked):
            if options.locked or options.frozen:
                raise locked.stale()
            from provisioner.workflow.relock import relock

            locking = LockOptions(offline=options.offline)
            locked = relock(locked, locked.request, locking, reporter, host)
        if host and locked.lock:
            from provisioner.planning.plan import make_plan

            plan = make_plan(locked.request, host, keep=locked.tensorflow)
            reporter.warn(*plan.warnings)
        installing = InstallOptions(
            exact=options.exact,
            offline=options.offline,
            reinstall=options.reinstall,
            compile_bytecode=options.compile_bytecode,
        )
        result = apply(offer_no_cuda(locked, reporter, find_host), reporter, installing)
        reporter.warn(*orphan_warnings(project))
        return result
