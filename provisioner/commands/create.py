"""`create`: request, plan, lock, environment, check."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from provisioner.commands.proving import install_proven
from provisioner.cuda.toolkit import check_cuda_dirs
from provisioner.environment.location import require_usable
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.errors import ProvisionError, UsageError
from provisioner.install.ownership import require_ours
from provisioner.locking.model import LockOptions
from provisioner.planning.compatibility import missing_gpu
from provisioner.planning.draft import Draft
from provisioner.planning.plan import GpuRefusal, Plan, plan_draft, plans_by_python
from provisioner.planning.release_spec import usual_name
from provisioner.problems import Command, Edit, Fix, Problem, Retry
from provisioner.project.project import Local, Project
from provisioner.project.request import Request, default_name
from provisioner.reporting import Reporter
from provisioner.system.host import Host
from provisioner.system.prefix import this_platform
from provisioner.workflow import taken_name
from provisioner.workflow.apply import apply, save, warn_about_location
from provisioner.workflow.cuda_choice import offer_no_cuda
from provisioner.workflow.from_project import (
    as_it_was_locked,
    draft_from,
    is_own_folder,
    warn_about_build_scripts,
    warn_of_newer_lists,
)
from provisioner.workflow.newer_releases import look_up, passed_over
from provisioner.workflow.offer import ask, make_offer
from provisioner.workflow.relock import lock_plans
from provisioner.workflow.result import EnvironmentResult
from provisioner.workflow.workspace import exclusive


@dataclass(frozen=True)
class CreateOptions:
    typed: Request = Request("")  # noqa: RUF009 (frozen). Only what was on the command line.
    name: str = ""
    from_path: Path | None = None
    without: tuple[str, ...] = ()
    local: Local = Local()  # noqa: RUF009
    no_install: bool = False
    force: bool = False
    importing: bool = False  # it fails unless TensorFlow can be imported
    root: Path | None = None  # the project's folder, if it isn't the one around us
    is_in_cache: bool = False  # nobody sees its name, and nothing is asked
    is_planning_only: bool = True  # then the index isn't asked; `create` itself turns this off


def create(options: CreateOptions, host: Host, reporter: Reporter) -> EnvironmentResult:
    here = host.platform
    with exclusive(reporter, root=options.root) as project:
        may_ask, options = not options.is_in_cache, replace(options, is_planning_only=False)
        stored, draft, plan = prepare(options, project, host, reporter, may_ask=may_ask)
        reporter.say(summary(stored.name, plan))
        installing = here in plan.targets and not options.no_install
        if options.typed.compiler and not options.from_path:
            warn_about_build_scripts(project.root, reporter)
        _refuse_early(stored, plan, here, installing)
        if draft.keep and stored.is_locked:
            locked = replace(stored, plan=plan)
        else:
            may_move = LockOptions(movable=draft.movable, droppable=draft.droppable)
            locked = lock_plans(stored, plans_by_python(plan, host), may_move, reporter)
        if not installing:
            return replace(save(locked, reporter), program=draft.program)
        locked = offer_no_cuda(locked, reporter, lambda: host)
        install = partial(apply, reporter=reporter, check=True, importing=options.importing)
        asked = locked.request.package_names if options.importing else set()
        result = install_proven(locked, install, asked, draft.movable, host, reporter)
    wants_gpu = plan.targets[here].stack and not locked.no_cuda
    if wants_gpu and not host.elsewhere and (warning := missing_gpu(host)):
        reporter.warn(warning)
    return replace(result, program=draft.program)


def prepare(
    options: CreateOptions,
    project: Project,
    host: Host,
    reporter: Reporter,
    *,
    may_ask: bool = False,
) -> tuple[LockedEnvironment, Draft, Plan]:
    """Plan what was asked for, or the alternative that the user takes instead. Writes nothing."""
    stored, draft, plan = *_draft(options, project, host, reporter), None
    try:
        plan = plan_draft(draft, host)
        found, warnings = plan.alternatives, plan.warnings
    except GpuRefusal as refusal:
        found, warnings = refusal.alternatives, [refusal.problem]
    if found:
        *others, problem = warnings
        keeps_name = bool(options.name or options.local.prefix)
        name = "" if options.is_in_cache else stored.name
        offer, names = make_offer(problem, found, project, name, reporter, keeps_name=keeps_name)
        warnings = [*others, offer]
        asks = may_ask and draft.is_new and reporter.can_ask and (plan or found.all)
        if asks and (chosen := ask(offer, names, reporter)):
            typed, local = options.typed.updated(chosen[0]), replace(options.local, cuda_dirs=())
            options = replace(options, typed=typed, name=chosen[1], local=local)
            return prepare(options, project, host, reporter)
    if not plan:
        raise ProvisionError(*warnings[-1][:2], *warnings[-1].fixes)
    if draft.is_new and (unmet := taken_name.unmet(stored.request, plan.request)):
        dropped = ", ".join(f"{label} {value}" for label, value, _ in unmet)
        message = f"--force replaces {stored.name}, and drops: {dropped}."
        reporter.warn(Problem("request-replaced", message))
    reporter.warn(*warnings)
    if this_platform() == host.platform in plan.targets and not options.no_install:
        warn_about_location(stored, plan.targets[host.platform].source, reporter)
    return stored, draft, plan


def _draft(
    options: CreateOptions, project: Project, host: Host, reporter: Reporter
) -> tuple[LockedEnvironment, Draft]:
    """What the project holds under the name, if anything, and what to plan."""
    typed, name = options.typed, options.name
    look_up(typed.tensorflow)
    source = options.from_path
    asks_for_another = typed.tensorflow or options.force or options.without
    if is_own_folder(source, project) and not asks_for_another and name in ("", *project.requests):
        source, name = None, project.pick(name)
        reporter.say(f"provision.toml describes {name}. --force reads the other files afresh.")
        warn_of_newer_lists(read_environment(project, name), reporter)
    reading = (source, typed, options.without, project.root, host, reporter, name)
    draft = draft_from(*reading, may_resolve=not options.is_planning_only)
    if not (draft.request.tensorflow or name in project.requests):
        raise UsageError(
            "usage",
            "Which TensorFlow release do you want?",
            Fix("Name it, as in", Edit({"tensorflow": "2.10"})),
            Fix("Or let a project's files tell", Retry(("--from", "."))),
            Fix("List the releases", Command("versions")),
        )
    look_up(draft.request.tensorflow or project.requests[name].tensorflow)
    reporter.warn(*passed_over(draft.request) if draft.request.tensorflow else ())
    name = name or usual_name(draft.request) or default_name(plan_draft(draft, host).release.minor)
    taken_name.require_usable_name(project, name)
    stored = read_environment(project, name, options.local, replace_damaged=options.force)
    if name not in project.requests or (options.force and draft.request.tensorflow):
        return stored, draft._replace(is_new=True)
    version = taken_name.require_agreement(stored, as_it_was_locked(draft, stored, typed))
    return stored, Draft(stored.request, keep=version, names=draft.names, program=draft.program)


def summary(name: str, plan: Plan) -> str:
    lines = [f"{name}: TensorFlow {plan.tensorflow} on Python {plan.request.python}"]
    lines[0] += f", with --compat {plan.request.compat}" if plan.request.compat else ""
    for platform, target in plan.targets.items():
        stack = target.stack
        origin = "your toolkit" if target.source == "system" else target.source
        libraries = stack and f"CUDA {stack.cuda} and cuDNN {stack.cudnn} from {origin}"
        other = "CPU only" if target.build.accelerator == "cpu" else target.build.accelerator
        compiler = f", with {target.compiler}" if target.compiler else ""
        lines.append(f"  {platform}: {libraries or other}{compiler}")
    return "\n".join(lines)


def _refuse_early(stored: LockedEnvironment, plan: Plan, here: str, installing: bool) -> None:
    """What would otherwise fail after the downloads."""
    if installing:
        require_ours(stored.project, stored.name, stored.prefix)
        require_usable(stored.prefix, plan.request.python)
    is_own_toolkit = here in plan.targets and plan.targets[here].source == "system"
    if is_own_toolkit and stored.local.cuda is not False and (installing or stored.local.cuda_dirs):
        check_cuda_dirs(plan.release, here, list(map(Path, stored.local.cuda_dirs)))
