"""How the layers below the command line tell the user what is going on."""

from collections.abc import Collection
from typing import Protocol

from provisioner.problems import Action, Fix, Problem


class Reporter(Protocol):
    verbose: bool

    def say(self, text: str) -> None: ...

    def warn(self, *problems: Problem) -> None: ...

    def record(self, key: str, value: object) -> None:
        """Add a field to the command's JSON result."""

    def confirm(self, question: str, *, unattended: bool) -> bool:
        """Ask on a terminal; without one the answer is `unattended`."""

    @property
    def can_ask(self) -> bool: ...

    def choose_fix(self, problem: Problem, *, has_default: bool = True) -> Fix | bool:
        """Ask which fix to take. True: go on with none, as a warning allows. False: stop.

        With `has_default`, Enter takes the first.
        """

    def command(self, action: Action, *, is_done: bool = True) -> str:
        """What to type for it, by default once this command has done its work."""

    def progress(self, name: str, action: str, done: int = 0, total: int = 0) -> None:
        """Show or update a row for one package. Safe to call from any thread."""

    def finish(self, name: str) -> None:
        """Take a package's row away."""


class Quiet:
    """For work that the user needn't follow. Downloads still show, and nothing is asked."""

    verbose = can_ask = False

    def __init__(self, reporter: Reporter) -> None:
        self.progress, self.finish, self.command = (
            reporter.progress,
            reporter.finish,
            reporter.command,
        )
        self.warnings: list[Problem] = []

    def say(self, text: str) -> None:
        pass

    def warn(self, *problems: Problem) -> None:
        self.warnings += problems

    def record(self, key: str, value: object) -> None:
        pass

    def confirm(self, question: str, *, unattended: bool) -> bool:
        return unattended

    def choose_fix(self, problem: Problem, *, has_default: bool = True) -> Fix | bool:
        return False


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"


def plural(count: int, noun: str, several: str = "") -> str:
    """`several` is for a noun that doesn't just take an s."""
    return f"{count} {noun if count == 1 else several or noun + 's'}"


def some_of(names: Collection[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join([*names][:most]) + rest
