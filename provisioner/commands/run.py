"""`run`, `shell` and `activate`: getting into an environment."""

import os
import re
from contextlib import suppress
from pathlib import Path

from provisioner.advice import Advice, provision, typed_again
from provisioner.commands.workspace import opened
from provisioner.errors import Notice, ProvisionError
from provisioner.install.activation import activation_line, startup_folder
from provisioner.install.library_path import with_libraries
from provisioner.install.status import Status
from provisioner.project.project import Project
from provisioner.reporting import Reporter
from provisioner.system.launch import hand_over
from provisioner.system.prefix import python_in, scripts_in
from provisioner.system.shells import cmd_program, find_program

_NO_CURRENT_LOCK = ("lock-stale", "lock-missing", "lock-invalid")
_CANNOT_CHANGE = ("environment-in-use", "folder-unwritable", "cache-unwritable", "prefix-unusable")


class CommandNotFound(ProvisionError):
    exit_status = 127  # as in a shell


def installed_environment(name: str, reporter: Reporter, *, syncing: bool = False) -> Status:
    project = opened(reporter)
    status = Status(project, name := project.pick(name))
    # Setting aside a folder that came from elsewhere is left to a `sync` that the user types.
    if syncing and not status.is_as_locked and status.verdict != "foreign":
        status = _synced(status, reporter)
    fix = Advice("Run:", project.command("sync", name))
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
        reporter.warn(Notice("environment-damaged", message, (fix,)))
    elif status.lock_problem:
        message = f"provision.toml or the lock may have changed since {name} was installed."
        reporter.warn(Notice("environment-outdated", message, (fix,)))
    return status


def _synced(status: Status, reporter: Reporter) -> Status:
    """From a current lock only. Where it can't be changed now, the environment serves as it is."""
    from provisioner.commands.sync import SyncOptions, sync

    can_serve = status.verdict in ("ready", "outdated", "damaged")
    try:
        sync(status.name, SyncOptions(locked=True), reporter)
    except ProvisionError as error:
        if error.code not in (*_NO_CURRENT_LOCK, *_CANNOT_CHANGE * can_serve):
            as_it_is = Advice("Or go on with it as it is:", typed_again("--no-sync"))
            error.advice += [as_it_is] * can_serve
            raise
    return Status(Project(status.project.root), status.name)


def activated_variables(environment: Status) -> dict[str, str]:
    """What activation does, less the scripts of conda packages."""
    prefix = environment.prefix
    folders = [prefix, prefix / "Library" / "bin"] if os.name == "nt" else []
    path = [*map(str, folders), str(scripts_in(prefix)), os.environ.get("PATH", os.defpath)]
    variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONHOME", "VIRTUAL_ENV")}
    return variables | {
        "PATH": os.pathsep.join(path),
        "CONDA_PREFIX": str(prefix),
        "PROVISION_ENV": environment.name,
    }


def run_program(environment: Status, command: list[str], reporter: Reporter) -> int:
    variables = activated_variables(environment)
    if os.name == "nt":
        variables = _after_batch_scripts(environment.prefix, variables)
    program = find_program(command[0], variables["PATH"])
    if not program and is_script(command[0]):
        command = [program := str(python_in(environment.prefix)), *command]
    if not program:
        script = command[0].endswith(".py")
        raise CommandNotFound(
            "command-not-found",
            f"There is no program {command[0]} in {environment.name} or on PATH.",
            Advice("Try:", provision("run", "python", *command))
            if script
            else Advice("Install it with:", _adding(environment, "PACKAGE")),
        )
    if not os.path.dirname(command[0]) and _is_anothers_script(Path(program), environment.prefix):
        message = f"{command[0]} isn't part of {environment.name}. This runs {program}, which has "
        message += "another Python and won't see its packages."
        fix = Advice("To install it:", _adding(environment, command[0]))
        reporter.warn(Notice("command-outside", message, (fix,)))
    if not Path(program).name.lower().startswith("python"):
        site_packages = environment.state.site_packages(environment.prefix)
        variables = with_libraries(site_packages, variables)
    command = [program, *command[1:]]
    if os.name != "nt" and any(environment.prefix.glob("etc/conda/activate.d/*.sh")):
        bash = find_program("bash", os.environ.get("PATH", os.defpath))
        prelude = 'for s in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$s"; done; exec "$@"'
        command = [bash or "/bin/sh", "-c", prelude, "provision", *command]
    return hand_over(command, variables)


def _adding(environment: Status, package: str) -> tuple[str, ...]:
    from provisioner.system.cache import is_in_cache

    if is_in_cache(environment.prefix):
        return typed_again("--with", package)
    return environment.project.command("add", environment.name, package)


def is_script(word: str) -> bool:
    return word.lower().endswith(".py") and os.path.isfile(word)


def _is_anothers_script(program: Path, prefix: Path) -> bool:
    """Whether it is tied to another Python. `git` or `make` from outside is no surprise."""
    if program.is_relative_to(prefix):
        return False
    if os.name == "nt":
        return program.parent.name.lower() == "scripts"
    with suppress(OSError), program.open("rb") as file:
        head = file.read(512)
        return bool(re.match(rb"#!(/bin/sh\n'''exec' )?\S*/python", head))
    return False


def _after_batch_scripts(prefix: Path, variables: dict[str, str]) -> dict[str, str]:
    for script in sorted(prefix.glob("etc/conda/activate.d/*.bat")):
        import subprocess
        import tempfile

        line = f'"{cmd_program()}" /d /u /v:off /s /c "set&echo =&"%_PROVISION_SCRIPT%" >nul&set"'
        env = variables | {"_PROVISION_SCRIPT": str(script)}
        # Not a pipe, which a server that the script starts would keep open.
        with tempfile.TemporaryFile() as output:
            nothing = subprocess.DEVNULL
            subprocess.run(line, env=env, stdin=nothing, stdout=output, stderr=nothing)
            output.seek(0)
            listings = output.read().decode("utf-16-le", "replace").partition("\r\n=\r\n")[::2]
        before, after = (set(listing.split("\r\n")) for listing in listings)
        # Only what it changed: `set` garbles values that are very long or have several lines.
        pairs = (row.partition("=") for row in after - before)
        variables |= {name.upper(): value for name, _, value in pairs if name and value}
    return variables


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
        variables = _after_batch_scripts(environment.prefix, activated_variables(environment))
        variables["PROMPT"] = f"({environment.name}) {variables.get('PROMPT', '$P$G')}"
        arguments = []
    else:
        variables = activated_variables(environment) | {"PS1": f"({environment.name}) $ "}
        arguments = ["-i"]
    return hand_over([program, *arguments], variables)
