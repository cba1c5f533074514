"""What a file says, in one shape for every format, and the record of what became of it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet

from provisioner.catalog.names import canonical
from provisioner.errors import ProvisionError
from provisioner.importers.formats.models.model import Model
from provisioner.importers.rules import is_tensorflow, rules
from provisioner.problems import Edit, Fix, Problem, Retry
from provisioner.system.urls import redact, without_credentials

MAX_ENTRIES = 10_000

ChangeKind = Literal["added", "left-out", "optional", "missing", "changed", "tensorflow"]


@dataclass(frozen=True)
class ImportChange:
    subject: str
    action: str
    reason: str
    kind: ChangeKind = "changed"  # tensorflow: a line that became the request's release

    def to_json(self) -> dict[str, str]:
        return {"subject": self.subject, "action": self.action, "reason": self.reason}


@dataclass(frozen=True)
class Entry:
    """One package that a file names. Python itself is an entry too."""

    name: str  # normalised; empty for a folder or an address that doesn't tell
    written: str  # for messages; holds no credential
    file: Path
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    extras: frozenset[str] = frozenset()
    marker: str = ""
    url: str = ""
    path: Path | None = None
    editable: bool = False
    conda: str = ""  # the name as conda spells it, if conda was to install it
    conda_version: str = ""  # in conda's syntax, with its operator
    exported: bool = False  # listed by a tool, with all else that was installed
    locked: bool = False  # from the project's own lock
    needed: bool = False  # its versions follow from the code, so they hold with any TensorFlow
    guessed: bool = False  # from its code, a Dockerfile or a notebook, and not from a list

    @property
    def pinned(self) -> str:
        """The version after `==`, less any `.*`."""
        exact = (s.version for s in self.versions if s.operator in ("==", "==="))
        return next(exact, "").removesuffix(".*")

    @property
    def aliases(self) -> set[str]:
        """What a user may call it. An address or a folder needn't tell its package's name."""
        if not (place := self.url or (self.path and self.path.as_posix())):
            return {self.name}
        address, _, inner = place.partition("#subdirectory=")
        last = re.sub(
            r"(\.git)?(@[^:]*)?/?$", "", address.partition("://")[2].partition("/")[2] or address
        )
        names = (self.name, self.written, self.url, last.rpartition("/")[2], inner, self.on_pypi)
        return {canonical(name) for name in names if name}

    @property
    def on_pypi(self) -> str:
        """For a repository that is known to be published there, the package's name."""
        repository = re.search(r"github\.com/([^/]+/[^/@#]+?)(\.git)?(@|#|/|$)", self.url.lower())
        return str(rules()["repositories"].get(repository[1], "")) if repository else ""

    def __str__(self) -> str:
        return f"{self.written} ({self.file.name})"


class ProjectLock(NamedTuple):
    entries: list[Entry]
    needs: dict[str, set[str]]  # each package's dependencies, where the lock records them
    roots: set[str]  # wanted, whether or not another file names them


@dataclass
class ImportReport:
    """Its dicts are ordered sets: the same thing is said once."""

    files: dict[Path, None] = field(default_factory=dict)
    changes: dict[ImportChange, None] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)
    evidence: dict[str, list[str]] = field(default_factory=dict)

    def because(self, subject: str, reason: str) -> None:
        """Record what TensorFlow, Python, the date or the packages were chosen by."""
        self.evidence.setdefault(subject, []).append(redact(reason))

    def change(self, subject: str, action: str, reason: str, kind: ChangeKind = "changed") -> None:
        self.changes[ImportChange(redact(subject), redact(action), redact(reason), kind)] = None

    def drop(self, subject: str, reason: str, action: str = "dropped") -> None:
        self.change(subject, action, reason, "left-out")

    def warn(self, code: str, message: str, *fixes: Fix) -> None:
        self.warnings.append(Problem(code, redact(message), fixes))

    def lose(self, subject: str, reason: str) -> None:
        """Drop something that the project's code may well need."""
        self.change(subject, "dropped", reason, "missing")
        self.warn("requirement-dropped", f"{subject} was left out: {reason}.")

    def ignore_index(self, address: str, file: Path, flag: str = "index") -> None:
        """A name that only that index has may be a stranger's on the public one."""
        address = without_credentials(address)
        self.drop(f"{flag} {address}", "packages come from the index in your own pip configuration")
        if not is_public_index(address):
            self.warn(
                "index-ignored",
                f"{file.name} also takes packages from {address}, which isn't used. Its names are "
                "looked up in your own index, where a private one may be someone else's package.",
                Fix("If you trust it, name it in the variable UV_INDEX."),
            )


@dataclass
class Listing:
    """All that a project's files say. Each format's reader adds to it."""

    source: Path  # what --from names
    report: ImportReport = field(default_factory=ImportReport)
    entries: list[Entry] = field(default_factory=list)
    constraints: list[Entry] = field(default_factory=list)  # bound packages, but ask for none
    extras: dict[str, list[Entry]] = field(default_factory=dict)  # optional groups, by name
    recorded: list[Entry] = field(default_factory=list)  # what was in use: evidence, not a demand
    channels: list[str] = field(default_factory=list)
    lock: ProjectLock | None = None
    # What Dockerfiles, notebooks and READMEs say, which may be out of date.
    stated: list[Entry] = field(default_factory=list)  # versions of TensorFlow, Keras and Python
    mentioned: list[Entry] = field(default_factory=list)  # packages that they install
    offered: list[Entry] = field(default_factory=list)  # a README's, of which many are optional
    models: list[Model] = field(default_factory=list)
    programs: dict[str, str] = field(default_factory=dict)  # conda's specs, each with its reason
    importable: list[Path] = field(default_factory=list)  # packages' folders that pip can't build
    own_names: set[str] = field(default_factory=set)  # what the project calls itself
    is_environment: bool = False  # it has neither code nor a date

    @property
    def tensorflow(self) -> list[Entry]:
        return [entry for entry in self.entries if is_tensorflow(entry.name)]


def is_public_index(address: str) -> bool:
    labels = address.partition("://")[2].partition("/")[0].split(".")
    return (labels[0], labels[-1]) == ("pypi", "org")


def reading(summary: str, file: Path) -> Fix:
    return Fix(summary, Retry(("--from", str(file))))


def with_release(summary: str, tensorflow: str) -> Fix:
    return Fix(summary, Edit(set={"tensorflow": tensorflow}))


def unreadable(place: object, problem: str, fix: str = "Correct the file.") -> ProvisionError:
    return ProvisionError("project-file-invalid", f"{place}: {problem}.", fix)


def refuse_excess(path: Path, count: int) -> None:
    if count > MAX_ENTRIES:
        raise ProvisionError(
            "file-too-large",
            f"{path} has over {MAX_ENTRIES:,} entries, far more than any list of packages.",
            "Check that it is the file you meant.",
        )


def quote(text: object) -> str:
    """A piece of a file, fit for a message. Cut after redacting, or a password could show."""
    shown = redact(str(text))
    return repr(shown if len(shown) <= 120 else shown[:120] + "...")
