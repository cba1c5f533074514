"""The entry point, and the one error boundary."""

import errno
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from provisioner.cli.invocation import Invocation
from provisioner.cli.render.output import emit_error, reporter
from provisioner.cli.render.problems import command_for
from provisioner.cli.shortcut import without_parser
from provisioner.errors import MovingToWsl, ProvisionError
from provisioner.problems import Command, Fix, Retry
from provisioner.system.streams import forgive_closed_streams
from provisioner.system.urls import redact
from provisioner.system.wsl import in_our_distribution


class _Terminated(BaseException):
    """SIGTERM, unwinding like Ctrl-C so that an install is rolled back."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def main() -> NoReturn:
    gc.set_threshold(50_000)  # loading modules makes many objects and no garbage
    # A thread that starts or feeds a child would wait 5 ms after each system call for a busy one.
    sys.setswitchinterval(0.0002)
    forgive_closed_streams()
    signal.signal(signal.SIGTERM, _terminate)
    try:
        status = _dispatch(sys.argv[1:])
    except (KeyboardInterrupt, _Terminated) as stop:
        status = 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)
    reporter.close()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Not sys.exit: rattler's threads can crash the interpreter while it shuts down.
    os._exit(status)


def _dispatch(arguments: list[str]) -> int:
    reporter.invocation = typed = Invocation.of(arguments)
    reporter.verbose = "--verbose" in typed.words
    try:
        if in_our_distribution():
            from provisioner.wsl.linux_side import enter

            enter(arguments)
        try:
            return _carry_out(typed)
        except MovingToWsl as moving:
            return _go_on_in_wsl(typed, moving)
    except Exception as error:
        if reporter.verbose:
            import traceback

            reporter.say(redact(traceback.format_exc()))
        failure = _as_failure(error)
        emit_error("--json" in typed.words, failure.problem)
        return failure.exit_status


def _carry_out(typed: Invocation) -> int:
    reporter.invocation = typed
    if sys.platform == "win32":
        from provisioner.cli.routing import is_for_wsl, send_to_wsl

        if is_for_wsl(typed):
            return send_to_wsl(typed)
    passed = [word for word in typed.words if word != "--verbose"] + list(typed.program)
    if (status := without_parser(passed)) is not None:
        return status
    from provisioner.cli.app import call

    return call(typed.verb, passed)


def _go_on_in_wsl(typed: Invocation, moving: MovingToWsl) -> int:
    """Run the command of the fix that the user took. For `fix`, that may be only a first step."""
    from provisioner.cli.routing import send_to_wsl

    first = Invocation.of(command_for(moving.action, reporter.invocation)[1:])
    if first.verb == typed.verb:
        return _carry_out(first)
    first = first._replace(words=tuple(word for word in first.words if word != "--json"))
    then = Invocation.of(command_for(moving.then, typed)[1:])
    return send_to_wsl(first, output_aside=True) or _carry_out(then)


def _as_failure(error: Exception) -> ProvisionError:
    if isinstance(error, ProvisionError):
        return error
    if isinstance(error, OSError):
        where = f" ({error.filename})" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            prune = Fix("Remove the downloads that nothing uses", Command("cache", ("prune",)))
            by_hand = "Or free some space yourself, and run the command again."
            return ProvisionError("disk-full", f"The disk is full{where}.", prune, by_hand)
        fix = "Check that the path is right, that you may write there and that it isn't in use."
        return ProvisionError("file-system", f"{error.strerror or error}{where}.", fix)
    return ProvisionError(
        "internal",
        f"Something went wrong inside provision: {type(error).__name__}: {error}",
        Fix("Report what this prints", Retry(("--verbose",))),
    )
