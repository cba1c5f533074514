"""Installing a locked environment on this machine, and saving it once that has worked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from provisioner.catalog.platforms import platforms, supported_platforms
from provisioner.catalog.releases import minor_of, releases
from provisioner.environment.location import location_problems, require_usable
from provisioner.environment.locked import LockedEnvironment
from provisioner.environment.state import MARKER, read_state
from provisioner.errors import ProvisionError, UsageError
from provisioner.install.compiler import check_compiler
from provisioner.install.installer import Installed, InstallOptions, install
from provisioner.problems import Edit, Fix, Problem, Retry, Sync
from provisioner.project.project import Project
from provisioner.reporting import Reporter
from provisioner.system.prefix import this_platform
from provisioner.system.processes import in_background
from provisioner.workflow.result import EnvironmentResult


def apply(
    locked: LockedEnvironment,
    reporter: Reporter,
    options: InstallOptions | None = None,
    *,
    check: bool = False,
    importing: bool = False,
    then: Callable[[], None] | None = None,
) -> EnvironmentResult:
    """Install and save. `check` first loads NVIDIA's libraries, and `importing` TensorFlow.

    `then` tries the new environment too, unless this machine can't import TensorFlow.
    """
    checking = needs = None
    with installing(locked, reporter, options) as new:
        if check:
            from provisioner.cuda.check import check_environment

            subject = (new.prefix, locked.release, this_platform(), new.toolkit)
            checking = in_background(lambda: check_environment(*subject))
        try:
            if importing:
                from provisioner.workflow.import_check import check_import

                needs = check_import(locked, reporter)
        except ProvisionError:
            if checking:
                checking()  # a library's fault says more than the import's
            raise
        checked = checking() if checking else None
        if then and not needs:
            then()
        if checked and locked.here.compiler:
            if problem := check_compiler(new.prefix):
                reporter.warn(problem)
            else:
                checked = replace(checked, tools=[*checked.tools, "nvcc"])
    return replace(save(locked, reporter, new), checked=checked, import_needs=needs)


@contextmanager
def installing(
    locked: LockedEnvironment, reporter: Reporter, options: InstallOptions | None = None
) -> Iterator[Installed]:
    """The block may try the new environment. If it raises, the old one comes back."""
    _require_installable(locked)
    usual = locked.project.prefix(locked.name)
    warn_about_location(locked, locked.here.source, reporter)
    if locked.local.wsl and not locked.project.local(locked.name).wsl:
        usual = locked.project.own_dir / locked.name  # where Windows had it
    with install(locked, options or InstallOptions(), reporter) as installed:
        yield installed
    if usual != locked.prefix and (usual / MARKER).exists():
        message = f"The earlier copy in {usual} is no longer used."
        reporter.warn(Problem("environment-left", message, (Fix("Delete it when you like."),)))


def save(
    locked: LockedEnvironment, reporter: Reporter, installed: Installed | None = None
) -> EnvironmentResult:
    """Write provision.toml and the lock. What the user has edited meanwhile stays."""
    project, name, asked = locked.project, locked.name, locked.request.to_table()
    is_lock_edited = project.lock_text(name) != locked.stored_lock_text
    is_new = locked.lock_text != locked.stored_lock_text and not is_lock_edited
    if is_new or (asked, locked.local) != (_table_in(project, name), project.local(name)):
        from provisioner.project import saving

        saving.save_local(project, name, locked.local)
        is_as_asked = saving.save(
            project, name, locked.request, locked.lock_text if is_new else None
        )
    else:
        is_as_asked = _table_in(Project(project.root), name) == asked
    if is_lock_edited or not is_as_asked:
        message = "provision.toml or the lock was edited while this command ran. The edit is kept."
        reporter.warn(Problem("edited-meanwhile", message, (Fix("Apply it", Sync(name=name)),)))
    python = minor_of(next(p.version for p in locked.packages if p.name == "python"))
    result = EnvironmentResult(project, name, locked.tensorflow, python, plan=locked.plan)
    result = replace(result, lock_written=is_new, lock_changes=locked.lock_changes)
    if new := installed:
        return replace(result, prefix=new.prefix, changed=new.changed, by_hand=new.by_hand)
    return result


def _table_in(project: Project, name: str) -> object:
    return name in project.requests and project.requests[name].to_table()


def warn_about_location(wanted: LockedEnvironment, source: str, reporter: Reporter) -> None:
    if not read_state(wanted.prefix):
        reporter.warn(*location_problems(wanted.prefix, wanted.name, uses_gpu=source != "none"))


def _require_installable(locked: LockedEnvironment) -> None:
    if (here := this_platform()) not in platforms():
        message = f"Environments install on {supported_platforms()}, and this is {here}."
        raise ProvisionError("platform-unsupported", message, "Locking works here; sync there.")
    source, folders = locked.here.source, locked.local.cuda_dirs
    if minor_of(locked.tensorflow) not in releases():
        message = f"The lock holds TensorFlow {locked.tensorflow}, which provision doesn't know."
        raise ProvisionError("release-too-new", message, "Upgrade provision.")
    if source != "system" and folders != locked.project.local(locked.name).cuda_dirs:
        named = Retry(tuple(word for folder in folders for word in ("--cuda-dir", folder)))
        raise UsageError(
            "usage",
            f"{locked.name} takes its libraries from `{source}`, so --cuda-dir has no use.",
            Fix("Go on without it", Retry(without=("--cuda-dir",))),
            Fix("Or use that toolkit", Edit(add={"sources": {here: "system"}}, retry=named)),
        )
    require_usable(locked.prefix, locked.here.python)
