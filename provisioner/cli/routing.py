"""On Windows: which commands are about an environment in WSL2, and sending them there."""

import sys
from collections.abc import Collection
from contextlib import suppress

from provisioner.cli.invocation import Invocation
from provisioner.cli.render.output import reporter
from provisioner.environment import ready_cache
from provisioner.errors import ProvisionError, UsageError
from provisioner.problems import Command, Fix, Retry
from provisioner.project.root import OWN_DIR_NAME, find_root

# The commands that act on one of the project's environments.
_FORWARDED = {
    *("create", "fix", "run", "shell", "activate", "add", "remove", "sync", "upgrade", "lock"),
    *("tree", "why", "outdated", "doctor", "explain", "kernel", "export", "delete"),
}
# With these options they don't.
_ABOUT_ANOTHER = {"doctor": "--python", "explain": "--python", "run": "--tf", "sync": "--no-wsl"}
_NOTHING_IS_INSTALLED = ("--dry-run", "--no-install")


def is_for_wsl(typed: Invocation) -> bool:
    if typed.has("--help", "-h"):
        return False
    if typed.verb == "wsl":
        return bool(typed.program)
    if typed.verb not in _FORWARDED:
        return False
    if typed.has("--wsl"):
        return not (typed.verb == "create" and typed.has(*_NOTHING_IS_INSTALLED))
    if typed.has(_ABOUT_ANOTHER.get(typed.verb, "")):
        return False
    with suppress(OSError, ProvisionError):  # the command itself reports it
        # Looked at first, since reading the project takes as long as an idle `run`.
        settings = (find_root() / OWN_DIR_NAME / "local.toml").read_bytes()
        return b"wsl" in settings.replace(b"\0", b"") and _is_kept_in_wsl(typed)
    return False


def _is_kept_in_wsl(typed: Invocation) -> bool:
    root, name = find_root(), typed.value("--name", "-n")
    if typed.verb == "run" and ready_cache.is_known_to_be_in_wsl(root, name):
        return True
    from provisioner.project.project import Project
    from provisioner.wsl.record import read_record

    if typed.verb == "delete" and not read_record().id:
        return False  # it went with the distribution
    note, project = ready_cache.wsl_note(root, name), Project(root)
    meant = name or _named_after_its_release(typed, project.requests) or project.pick("")
    is_in_wsl = bool(project.local(meant).wsl)
    if is_in_wsl and typed.verb == "run":
        ready_cache.record_in_wsl(root, note)
    return is_in_wsl


def _named_after_its_release(typed: Invocation, known: Collection[str]) -> str:
    """The environment that --tf stands for, or "". `fix` moves one rather than make another."""
    if typed.verb not in ("create", "fix") or not typed.value("--tf"):
        return ""
    from provisioner.planning.release_spec import usual_name
    from provisioner.project.request import Request

    name = usual_name(Request(typed.value("--tf")))
    return name if typed.verb == "create" or name in known else ""


def send_to_wsl(typed: Invocation, *, output_aside: bool = False) -> int:
    """Returns the exit status. With `output_aside`, its results go to standard error."""
    import subprocess

    from provisioner.wsl.forwarding import forward

    _refuse_what_linux_cant_do(typed)
    words = [*typed.words, *typed.program]
    if output_aside or not typed.has("--json"):
        return forward(words, reporter, stdout=sys.stderr.fileno() if output_aside else None).status
    # Held back, since wsl.exe prints its own errors there too.
    status, output = forward(words, reporter, stdout=subprocess.PIPE)
    sys.stdout.buffer.write(output)
    return status


def _refuse_what_linux_cant_do(typed: Invocation) -> None:
    if typed.verb == "activate":
        name = typed.value("--name", "-n")
        raise ProvisionError(
            "wsl-not-activated",
            "An environment in WSL2 can't be activated in a Windows shell.",
            Fix("Open a Linux shell in it", Command("shell", name=name)),
            "Or put `provision run` before each command.",
        )
    if typed.has("--prefix"):
        message = "An environment in WSL2 lives on the distribution's disk, so --prefix has no use."
        raise UsageError("usage", message, Fix("Leave it out", Retry(without=("--prefix",))))
    if typed.has("--wsl") and typed.verb != "run":
        from provisioner.cli.app import check_usage

        check_usage(typed.verb, [*typed.words, *typed.program])  # before any set-up
