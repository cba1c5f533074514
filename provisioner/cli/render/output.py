"""Results go to standard output; progress and warnings go to standard error."""

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from provisioner.cli.invocation import Invocation, Subject
from provisioner.cli.render import problems
from provisioner.cli.render.transfer import Transfer
from provisioner.problems import Action, Fix, Problem
from provisioner.system.urls import redact
from provisioner.system.wsl import text_for_the_user, word_for_the_user

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_LOG_EVERY = 10  # seconds between a download's lines where there is no terminal


def styled(text: str, colour: str = "", *, stderr: bool = False) -> str:
    stream = sys.stderr if stderr else sys.stdout
    if os.environ.get("NO_COLOR") or not stream.isatty():
        return text
    import typer

    return typer.style(text, fg=colour or None, bold=True)


def _print(text: str, stream: TextIO) -> None:
    if "\x1b" in text:  # typer knows which consoles take colours, and is slow to load
        import typer

        typer.echo(text, stream)
    else:
        print(text, file=stream, flush=True)


class ConsoleReporter:
    """Progress bars on a terminal, plain lines in a log."""

    def __init__(self) -> None:
        self.verbose = False
        self.invocation = Invocation()
        self.warnings: list[tuple[Problem, list[problems.SpeltFix]]] = []
        self.recorded: dict[str, object] = {}
        self._rows: dict[str, TaskID] = {}
        self._transfers: dict[str, Transfer] = {}
        self._bars: Progress | None = None
        self._closed = False
        self._lock = threading.RLock()

    def say(self, text: str) -> None:
        text = text_for_the_user(redact(text))
        with self._lock:
            if self._bars:
                from rich.text import Text

                self._bars.console.print(Text.from_ansi(text), soft_wrap=True)
            else:
                _print(text, sys.stderr)

    def warn(self, *warnings: Problem) -> None:
        for warning in warnings:
            if all(warning[:2] != earlier[:2] for earlier, _ in self.warnings):
                self.warnings.append((warning, fixes := self.spell(warning)))
                self.show(warning, fixes)

    def show(
        self, problem: Problem, fixes: list[problems.SpeltFix], *, numbered: bool = False
    ) -> None:
        colour = "red" if problem.severity == "error" else "yellow"
        self.say(f"{styled(f'{problem.severity}:', colour, stderr=True)} {problem.message}")
        for number, fix in enumerate(fixes, 1):
            label = f"  {number}." if numbered else "hint:"
            text = fix.text(verbose=self.verbose).replace("\n", "\n    ")
            self.say(f"{styled(label, 'cyan', stderr=True)} {text}")

    def is_about(self, subject: Subject) -> None:
        """Fixes are spelt for that environment from now on."""
        self.invocation = self.invocation._replace(subject=subject)

    def spell(self, problem: Problem) -> list[problems.SpeltFix]:
        return problems.spell(problem, self.invocation)

    def command(self, action: Action, *, is_done: bool = True) -> str:
        """What to type next."""
        return problems.typed(problems.command_for(action, self.invocation, is_done=is_done))

    def record(self, key: str, value: object) -> None:
        self.recorded[key] = value

    @property
    def can_ask(self) -> bool:
        return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())

    def confirm(self, question: str, *, unattended: bool) -> bool:
        import typer

        question = text_for_the_user(question)
        return typer.confirm(question, default=False, err=True) if self.can_ask else unattended

    def choose_fix(self, problem: Problem, *, has_default: bool = True) -> Fix | bool:
        import typer

        self.show(problem, fixes := self.spell(problem), numbered=True)
        answers: dict[str, Fix | bool] = {str(n): each.fix for n, each in enumerate(fixes, 1)}
        answers |= {"n": False, "no": False}
        question = "Answer n to stop"
        if problem.severity != "error":
            answers |= {"y": True, "yes": True}
            question = "Create it anyway? Answer y or n"
        if fixes:
            question += ", or an option's number"
        typed = ""
        while typed not in answers:
            default = next(iter(answers)) if has_default else None
            typed = typer.prompt(question, default=default, err=True)
            typed = typed.strip().lower().rstrip(".")
        if answers[typed] is True:
            self.warnings.append((problem, fixes))
        return answers[typed]

    def progress(self, name: str, action: str, done: int = 0, total: int = 0) -> None:
        with self._lock:
            if self._closed:
                return
            now, transfer = time.monotonic(), self._transfers.get(name)
            is_new = not transfer
            if not transfer or transfer.action != action:
                transfer = self._transfers[name] = Transfer(action, done, now)
            if sys.stderr.isatty():
                bars = self._bars = self._bars or _start_bars()
                if is_new:
                    self._rows[name] = bars.add_task(name, total=None, amount="")
                bars.update(
                    self._rows[name],
                    description=f"  {action} {name}",
                    total=total if done and total else None,
                    completed=done,
                    amount=transfer.describe(done, total, now),
                )
            elif is_new or now - transfer.logged >= _LOG_EVERY:
                transfer.logged = now
                amount = transfer.describe(0 if is_new else done, total, now)
                self.say(f"  {action} {name}" + (f" ({amount})" if amount else ""))

    def finish(self, name: str) -> None:
        with self._lock:
            self._transfers.pop(name, None)
            row = self._rows.pop(name, None)
            if self._bars and row is not None:
                self._bars.remove_task(row)
            if not self._rows:
                self._stop_bars()

    def close(self) -> None:
        """Threads that are still downloading may not draw over the last message."""
        with self._lock:
            self._closed = True
            self._stop_bars()

    def _stop_bars(self) -> None:
        if self._bars:
            self._bars.stop()
            self._bars = None


def _start_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[amount]}"),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=5,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bars.start()
    return bars


reporter = ConsoleReporter()


def emit(as_json: bool, data: dict[str, Any], text: str) -> None:
    """Print a command's result."""
    reporter.close()
    text = text_for_the_user(text)
    if as_json:
        warnings = [problems.warning_data(*each) for each in reporter.warnings]
        whole = {**data, **reporter.recorded, "warnings": warnings}
        text = json.dumps(_for_the_user(whole), indent=2, default=str)
    if text:
        _print(text, sys.stdout)


def _for_the_user(value: Any) -> Any:
    """A part of the JSON, with its paths as the user's system spells them."""
    if isinstance(value, dict):
        return {key: _for_the_user(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_for_the_user(each) for each in value]
    if isinstance(value, Path):
        return word_for_the_user(str(value))
    return text_for_the_user(value) if isinstance(value, str) else value


def emit_error(as_json: bool, error: Problem) -> None:
    reporter.close()
    fixes = reporter.spell(error)
    if as_json:
        emit(True, {"error": problems.error_data(error, fixes)}, "")
    reporter.show(error, fixes)


def shown(path: Path | None) -> str:
    return str(path.relative_to(Path.cwd()) if path and path.is_relative_to(Path.cwd()) else path)


def installed_line(name: str, prefix: Path, *, changed: bool) -> str:
    return f"{name} is {'ready' if changed else 'up to date'} in {shown(prefix)}"


def table(rows: list[list[str]]) -> str:
    """Aligned columns under the first row, never cut to the terminal's width."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([styled(lines[0]), *lines[1:]])
