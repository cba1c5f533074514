"""`run`, `shell` and `activate`: getting into an environment."""

import os

from provisioner.environment.status import Status, status_for_next_time
from provisioner.errors import ProvisionError
from provisioner.install.setup.activation import activation_line, startup_folder
from provisioner.launch.program import activated_variables, after_batch_scripts
from provisioner.problems import Fix, Problem, Retry, Sync
from provisioner.project.project import Project
from provisioner.reporting import Reporter
from provisioner.system.launch import hand_over
from provisioner.system.prefix import scripts_in
from provisioner.workflow.workspace import opened

_NO_CURRENT_LOCK = ("lock-stale", "lock-missing", "lock-invalid")
_CANNOT_CHANGE = ("environment-in-use", "folder-unwritable", "cache-unwritable", "prefix-unusable")


def installed_environment(name: str, reporter: Reporter, *, syncing: bool = False) -> Status:
    status = status_for_next_time(opened(reporter), name)
    name = status.name
    # Setting aside a folder that came from elsewhere is left to a `sync` that the user types.
    if syncing and not status.is_as_locked and status.verdict != "foreign":
        status = _synced(status, reporter)
        if why := status.holds_other_code:
            raise ProvisionError(
                "environment-outdated",
                f"{why} {name} can't be brought up to date now, so nothing was run.",
                Fix("See what stands in the way", Sync(name=name)),
                Fix("Or go on with it as it is", Retry(("--no-sync",))),
            )
    fix = Fix("Install it from the lock", Sync(name=name))
    if (verdict := status.verdict) in ("not-installed", "incomplete"):
        raise ProvisionError("not-installed", f"{name} isn't installed on this machine.", fix)
    if verdict == "foreign":
        message = f"{status.prefix} wasn't built on this machine, so nothing in it is run."
        raise ProvisionError("environment-foreign", message, fix)
    if verdict == "moved":
        message = f"{name} was built for {status.state.prefix} and has been moved."
        raise ProvisionError("environment-moved", message, fix)
    if verdict == "damaged":
        message = f"{name} has lost {status.damaged_files[0]}, or it was changed."
        reporter.warn(Problem("environment-damaged", message, (fix,)))
    elif status.lock_problem:
        message = f"provision.toml or the lock may have changed since {name} was installed."
        message = status.lock_problem if status.has_same_inputs else message
        reporter.warn(Problem("environment-outdated", message, (fix,)))
    elif status.has_older_setup:
        message = f"An earlier provision set {name} up, so its hook doesn't check the GPU."
        reporter.warn(Problem("environment-outdated", message, (fix,)))
    return status


def _synced(status: Status, reporter: Reporter) -> Status:
    """From a current lock only. Where it can't be changed now, the environment serves as it is."""
    from provisioner.commands.sync import SyncOptions, sync

    can_serve = status.verdict in ("ready", "outdated", "damaged")
    try:
        sync(status.name, SyncOptions(locked=True), reporter)
    except ProvisionError as error:
        can_go_on = error.code in _NO_CURRENT_LOCK or (can_serve and error.code in _CANNOT_CHANGE)
        if not can_go_on:
            if can_serve:
                error.fixes += [Fix("Or go on with it as it is", Retry(("--no-sync",)))]
            raise
    return Status(Project(status.project.root), status.name)


def open_shell(environment: Status, shell: str, program: str) -> int:
    """POSIX shells activate after the user's own start-up file, which may reorder PATH."""
    startup, variables = startup_folder(environment.prefix), dict(os.environ)
    if shell == "bash":
        arguments = ["--rcfile", (startup / ".bashrc").as_posix(), "-i"]
    elif shell == "zsh":
        variables |= {"_PROVISION_ZDOTDIR": variables.get("ZDOTDIR", ""), "ZDOTDIR": str(startup)}
        arguments = ["-i"]
    elif shell == "fish":
        arguments = ["-C", activation_line(environment.prefix, shell, relative=False)]
    elif shell in ("powershell", "pwsh"):
        # The policy is lifted for this one process, and only where Windows has one.
        policy = ["-ExecutionPolicy", "Bypass"] if os.name == "nt" else []
        script = scripts_in(environment.prefix) / "Activate.ps1"
        arguments = ["-NoLogo", "-NoExit", *policy, "-File", str(script)]
    elif shell == "cmd":
        variables = after_batch_scripts(environment.prefix, activated_variables(environment))
        variables["PROMPT"] = f"({environment.name}) {variables.get('PROMPT', '$P$G')}"
        arguments = []
    else:
        variables = activated_variables(environment) | {"PS1": f"({environment.name}) $ "}
        arguments = ["-i"]
    return hand_over([program, *arguments], variables)
