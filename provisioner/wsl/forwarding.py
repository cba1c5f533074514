"""Handing a command to the Linux copy of this tool, which is set up first if need be."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from provisioner.errors import ProvisionError
from provisioner.problems import Fix, Problem, Retry
from provisioner.reporting import Reporter
from provisioner.system.folders import jupyter_folder
from provisioner.system.shells import current_shell
from provisioner.system.wsl import CALLER_VARIABLE, STATUS_SUFFIX, Caller
from provisioner.wsl import variables, wsl_exe
from provisioner.wsl.paths import Unreachable, linux_path, linux_word, may_be_a_path
from provisioner.wsl.record import Record, own_folder, read_record
from provisioner.wsl.wsl_exe import Stream

_CAPTURED: dict[str, Stream] = {
    "stdin": subprocess.DEVNULL,
    "stdout": subprocess.PIPE,
    "stderr": subprocess.DEVNULL,
}


class Ended(NamedTuple):
    """How a command in the distribution ended."""

    status: int
    output: bytes  # if it went to a pipe


class _NotStarted(Exception):
    """WSL or the Linux copy failed before the command began."""


def forward(words: Sequence[str], reporter: Reporter, *, stdout: Stream = None) -> Ended:
    """Run a command in the distribution, set up first if need be, and return how it ended.

    `words` are those after `provision`, and Windows' paths in them are translated. The command gets
    the terminal and Ctrl-C. If it doesn't start, the set-up is done again, once. It is then run
    again, unless its input isn't a terminal: that raises, since some may have been used up.
    """
    folder = _current_folder()
    arguments = [linux_word(word) for word in words]
    _warn_of_backslashes(arguments, reporter)
    record = read_record()
    if not record.is_current:
        record = _set_up(reporter)
    with suppress(_NotStarted):
        return _run(record, "provisioner", arguments, folder, stdout=stdout)

    record = _set_up(reporter, broken=record)
    if sys.stdin and not sys.stdin.isatty():
        message = "WSL2 had to be set up again, and part of this command's input may be lost."
        raise ProvisionError("wsl-set-up-again", message, Fix("It is ready now", Retry()))
    with suppress(_NotStarted):
        return _run(record, "provisioner", arguments, folder, stdout=stdout)
    raise _refusal("damaged")


def ask(words: Sequence[str], reporter: Reporter) -> dict[str, Any] | None:
    """Run a command in the distribution with --json, and return its answer or raise its error.

    Returns None if the distribution isn't set up, or, with a warning, if it doesn't start. Unlike
    `forward`, it translates no paths in `words`, and never sets anything up or brings the Linux
    copy up to date.
    """
    record = read_record() if os.name == "nt" else Record()
    if not record.tool:
        return None

    folder = "/"
    with suppress(Unreachable):
        folder = _current_folder()
    try:
        ended = _run(record, "provisioner", [*words, "--json"], folder, **_CAPTURED)
    except _NotStarted:
        message = "The environments in WSL2 are left out, since its distribution doesn't start."
        reporter.warn(Problem("wsl-unavailable", message, (Fix("`provision wsl` says why."),)))
        return None

    answer: dict[str, Any] = json.loads(ended.output)
    if error := answer.get("error"):
        raise ProvisionError(error["code"], error["message"], error["fix"])
    return answer


def _current_folder() -> str:
    """Return Linux's path for the current folder.

    Its letters have the case that is on the disk, since Linux tells projects apart by their paths.
    """
    return linux_path(os.path.realpath(os.getcwd())).rstrip("/") or "/"


def _warn_of_backslashes(arguments: list[str], reporter: Reporter) -> None:
    """Warn of each argument that may be a path with backslashes, and was left untranslated."""
    for word in filter(may_be_a_path, arguments):
        message = f"{word} is passed on as it is, and Linux doesn't split a path at a backslash."
        reporter.warn(
            Problem("wsl-backslash", message, (Fix("If it is a path, write it with /."),))
        )


def _refusal(state: str) -> ProvisionError:
    """Return the error for a state of WSL2. The table of them is loaded only now, to save time."""
    from provisioner.wsl.refusals import refusal

    return refusal(state)


def _set_up(reporter: Reporter, broken: Record | None = None) -> Record:
    """Set the distribution and the tool in it up, and return the record of that.

    `broken` is a record that looked current and didn't work.
    """
    from provisioner.wsl import distribution, linux_copy

    def install_tool() -> str:
        """Send the tool to the distribution, complete it there, and return its folder."""
        new = Record(tool=linux_copy.send(reporter))
        with suppress(_NotStarted, ValueError):
            streams = _CAPTURED | {"stderr": None}
            ended = _run(new, "provisioner.wsl.completion", [], "/", **streams)
            if not ended.status:
                return new.tool
            raise ProvisionError(*json.loads(ended.output))
        raise _refusal("damaged")

    linux_path(str(own_folder()))  # refused now, rather than after the downloads
    return distribution.set_up(reporter, install_tool, broken=broken)


def _run(
    record: Record,
    module: str,
    arguments: Sequence[str],
    folder: str,
    **streams: Stream,
) -> Ended:
    """Run `python -m MODULE ARGUMENTS` of the Linux copy in `record`, in Linux's `folder`.

    `streams` replace our stdin, stdout or stderr. With an input of its own, it doesn't get the
    console, and its being interrupted raises KeyboardInterrupt here. Raises `_NotStarted` if it
    never began, and a ProvisionError if WSL2 stopped before its end.
    """
    has_console = "stdin" not in streams
    with ExitStack() as stack:
        network = variables.network_variables(renew_certificates=arguments[:1] != ["run"])
        network = variables.through_a_tunnel(
            network, lambda targets: _tunnel(record, targets, stack)
        )
        users = variables.users_variables(variables.as_they_were_set())
        lifeline = stack.enter_context(_lifeline())
        caller = _caller(folder, lifeline, {**users, **network, "LANG": "C.UTF-8"})

        sys.stdout.flush()
        child = wsl_exe.start(
            [*wsl_exe.INSIDE, record.python, "-I", "-m", module, *arguments],
            passed={CALLER_VARIABLE: json.dumps(caller._asdict())},
            has_console=has_console,
            **streams,
        )
        output = wsl_exe.wait(child)
        status = _status_in(Path(f"{lifeline}{STATUS_SUFFIX}"))

    if not has_console and status == 128 + signal.SIGINT:
        raise KeyboardInterrupt
    return Ended(status, output)


def _caller(folder: str, lifeline: Path, passed: dict[str, str]) -> Caller:
    """Return what the Linux side is told of us. `passed` holds the variables for the command."""
    jupyter = ""
    with suppress(Unreachable):
        jupyter = linux_path(str(jupyter_folder()))
    launcher = [sys.executable, "-I", "-m", "provisioner"]
    linux_lifeline = linux_path(str(lifeline))
    shell, _ = current_shell()
    return Caller(folder, linux_lifeline, passed, shell, jupyter, launcher)


@contextmanager
def _lifeline() -> Iterator[Path]:
    """Yield a file by which the Linux side sees that we are still there, and each Ctrl-C.

    Windows deletes it when the block or this process ends, in any way. During the block, Ctrl-C
    raises no KeyboardInterrupt, and only adds a byte to the file.
    """
    path = own_folder() / "running" / os.urandom(8).hex()
    path.parent.mkdir(exist_ok=True)
    handle = os.open(path, os.O_CREAT | os.O_WRONLY | getattr(os, "O_TEMPORARY", 0))
    before = signal.signal(signal.SIGINT, lambda *_: os.write(handle, b"!"))
    try:
        yield path
    finally:
        signal.signal(signal.SIGINT, before)
        os.close(handle)


def _status_in(file: Path) -> int:
    """Return the exit status that the Linux side wrote to `file`, and delete the file.

    Without the file the command never began, and with an empty one it never ended. Both raise.
    """
    try:
        text = file.read_text()
    except FileNotFoundError:
        raise _NotStarted from None
    file.unlink()
    if not text:
        raise ProvisionError(
            "wsl-stopped",
            "WSL2 stopped before the command had ended.",
            "`wsl --shutdown` does that, and so does a lack of memory: WSL2 gets half of it, "
            "unless .wslconfig says otherwise.",
        )
    return int(text)


def _tunnel(record: Record, targets: list[tuple[str, int]], stack: ExitStack) -> list[int]:
    """Open a tunnel from Linux to each (host, port) in `targets`, and return its port in Linux.

    The tunnel closes with `stack`. Raises `_NotStarted` if its Linux end doesn't start.
    """
    from provisioner.wsl import tunnel

    command = [*wsl_exe.INSIDE, record.python, "-I", "-m", tunnel.__name__, str(len(targets))]
    pipe = subprocess.PIPE
    child = wsl_exe.start(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    assert child.stdin and child.stdout
    stack.callback(child.stdin.close)
    ports = tunnel.join(child.stdout, child.stdin, targets)
    if not ports:
        raise _NotStarted
    return ports
