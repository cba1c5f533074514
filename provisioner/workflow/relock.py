"""Locking an environment anew. Nothing is written until `apply` or `save`."""

from dataclasses import replace
from pathlib import Path

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.errors import ProvisionError
from provisioner.locking.lockfile import lock_schema, parse_lock, render_lock
from provisioner.locking.model import Lock, LockOptions
from provisioner.locking.sizes import large_guesses
from provisioner.planning import wsl
from provisioner.planning.draft import Draft
from provisioner.planning.moving import edited
from provisioner.planning.plan import Plan, fix_planner, make_plan, plans_by_python
from provisioner.problems import Edit, Problem
from provisioner.project.request import Request
from provisioner.reporting import Reporter
from provisioner.system.files import require_no_link
from provisioner.system.host import Host
from provisioner.system.prefix import this_platform
from provisioner.system.processes import in_background
from provisioner.workflow.newer_releases import look_up


def plan_edit(stored: LockedEnvironment, edit: Edit, host: Host) -> Plan:
    """If it names a TensorFlow, what planning chose for the old one is chosen again."""
    look_up(edit.set.get("tensorflow", stored.request.tensorflow))
    request, moves = edited(stored.request, edit, stored.tensorflow), "tensorflow" in edit.set
    if not (moves and stored.local.wsl and wsl.has_no_build_for_windows(request)):
        return make_plan(request, host, keep="" if moves else stored.tensorflow, fit_cards=moves)
    plan = make_plan(wsl.linux_for_windows(request), host, fit_cards=True)
    message = f"TensorFlow {plan.release.minor} has no GPU build for native Windows, so the lock "
    message += "is no longer for it. Teammates on Windows take it with `provision sync --wsl`."
    return replace(plan, warnings=[*plan.warnings, Problem("platform-dropped", message)])


def lock_edit(
    stored: LockedEnvironment,
    edit: Edit,
    host: Host,
    reporter: Reporter,
    options: LockOptions | None = None,
) -> LockedEnvironment:
    """Under the same name. The plan's warnings are left to the caller, in `.plan`."""
    plans = plans_by_python(plan_edit(stored, edit, host), host)
    return lock_plans(stored, plans, options or LockOptions(), reporter)


def relock(
    old: LockedEnvironment,
    request: Request,
    options: LockOptions,
    reporter: Reporter,
    host: Host | None = None,
) -> LockedEnvironment:
    """Lock a request that the project has, or an edit of one. This machine's GPU has no say."""
    if not options.offline:
        look_up(request.tensorflow)
    upgraded = options.upgrade or any(n.lower() in DISTRIBUTIONS for n in options.upgrade_packages)
    keep = "" if upgraded else old.tensorflow
    plan = make_plan(request, host or Host(this_platform()), keep=keep)
    return lock_plans(old, [plan], options, reporter)


def lock_plans(
    old: LockedEnvironment, plans: list[Plan], options: LockOptions, reporter: Reporter
) -> LockedEnvironment:
    """Lock the first of `plans` that works."""
    from provisioner.engines.uv import default_index
    from provisioner.locking.relaxing import lock_first_that_fits
    from provisioner.locking.sharing import lock_with_one_cuda

    reporter.say(f"Locking {old.name} for {' and '.join(plans[0].targets)}")
    require_no_link(old.lock_path)
    for needed_later in (default_index, lock_schema):  # while conda's side waits for the network
        in_background(needed_later)
    previous = old.lock and old.lock.stale_where_damaged(old.request)
    root = old.project.root
    try:
        plan, lock, warnings = lock_with_one_cuda(
            plans, lambda these: lock_first_that_fits(these, root, previous, options)
        )
    except ProvisionError as refusal:
        planner = fix_planner(Draft(plans[0].request, plans[0].tensorflow), Host(this_platform()))
        refusal.fixes = planner.all(refusal.fixes)
        raise
    if not (options.offline or options.is_a_trial):
        warnings += path_warnings(plan, lock, root)
    if plan.request.python != plans[0].request.python:
        python, newest = plan.request.python, plans[0].request.python
        reporter.say(f"Using Python {python}: the requirements have no wheels for {newest}")
    if options.droppable and (here := lock.platforms.get(this_platform())):
        warnings += large_guesses(here, options.droppable)
    reporter.warn(*warnings)
    builds = {platform: each.build for platform, each in lock.platforms.items() if each.build}
    text, changes = render_lock(lock, old.name), _differences(old.lock, lock) if old.lock else []
    if plan.request.requirements:  # their paths and addresses are the user's text
        parse_lock(text, old.lock_path.name)
    return replace(
        old,
        request=replace(plan.request, builds=builds),
        lock=lock,
        lock_text=text,
        plan=plan,
        lock_changes=changes,
    )


def with_changes_since(locked: LockedEnvironment) -> LockedEnvironment:
    """For one that was locked in several steps: its changes are those from the project's lock."""
    stored = read_environment(locked.project, locked.name, replace_damaged=True).lock
    changes = _differences(stored, locked.lock) if stored and locked.lock else []
    return replace(locked, lock_changes=changes)


def path_warnings(plan: Plan, lock: Lock, root: Path) -> list[Problem]:
    """About the files of the added packages. It reads the list at the end of each wheel."""
    if not plan.request.requirements:
        return []
    from provisioner.locking.clashes import check_paths

    found = (check_paths(lock.platforms[name], t, root) for name, t in plan.targets.items())
    return [warning for warnings in found for warning in warnings]


def _differences(old: Lock, new: Lock) -> list[dict[str, str | None]]:
    """The versions that changed on the platforms that both locks have."""
    rows: list[dict[str, str | None]] = []
    for platform in sorted(old.platforms.keys() & new.platforms.keys()):
        before, after = (
            {p.name: p.version for p in locked.compiler} | locked.versions
            for locked in (old.platforms[platform], new.platforms[platform])
        )
        rows += [
            {"platform": platform, "package": name, "from": before.get(name), "to": after.get(name)}
            for name in sorted(before.keys() | after.keys())
            if before.get(name) != after.get(name)
        ]
    return rows
