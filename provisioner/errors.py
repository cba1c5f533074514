"""A problem that ends the command."""

from collections.abc import Iterator
from contextlib import contextmanager

from provisioner.problems import Details, Fix, InWsl, Problem, Retry
from provisioner.system.urls import redact


class ProvisionError(Exception):
    """What happened and why, and its fixes, the best first. Plain text is a fix for a person."""

    exit_status = 1

    def __init__(self, code: str, message: str, *fixes: Fix | str) -> None:
        self.code = code
        self.message = redact(message)
        self.fixes = [Fix(each) if isinstance(each, str) else each for each in fixes if each]
        super().__init__(self.message)

    @property
    def problem(self) -> Problem:
        return Problem(self.code, self.message, tuple(self.fixes), "error")


class UsageError(ProvisionError):
    """The command line itself is wrong."""

    exit_status = 2


class PackageError(ProvisionError):
    """`package` didn't build or wasn't found. Either field is "" where it isn't known."""

    def __init__(
        self, code: str, message: str, *fixes: Fix | str, package: str = "", version: str = ""
    ) -> None:
        super().__init__(code, message, *fixes)
        self.package, self.version = package, version

    @property
    def problem(self) -> Problem:
        return super().problem._replace(details=Details(package=self.package))


class MovingToWsl(Exception):
    """The user has taken a fix that goes on in WSL2, so its command takes this one's place.

    If that is another command, such as `sync`, `then` goes on with the one that was typed.
    """

    def __init__(self, action: InWsl, then: Retry | None = None) -> None:
        super().__init__(action)
        self.action, self.then = action, then or Retry()


@contextmanager
def tolerating(*codes: str) -> Iterator[None]:
    """Go on after the block if it fails in one of these ways."""
    try:
        yield
    except ProvisionError as error:
        if error.code not in codes:
            raise


def require_known_format(kind: str, what: object, version: int, newest: int) -> None:
    if version > newest:
        message = f"{what} was written by a newer provision, in format version {version}."
        raise ProvisionError(f"{kind}-too-new", message, "Upgrade provision.")
