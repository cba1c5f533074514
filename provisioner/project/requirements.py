"""A request's requirements. Each is checked and parsed when it is made, and is still its text."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from provisioner.catalog.names import canonical
from provisioner.errors import ProvisionError
from provisioner.system.urls import redact

if TYPE_CHECKING:
    import packaging.requirements

_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?")
# Valid for certain, so that `run` needn't load the parser, which would take a third of its time.
_BOUND = r"(?:[<>]=?|[=!]=)[0-9]+(?:\.[0-9]+)*"
_PLAIN = re.compile(rf"(?P<name>{_NAME.pattern})(?:{_BOUND}(?:,{_BOUND})*)?")
_FOLDER = re.compile(
    r"(?P<editable>(?:-e|--editable) +)?(?P<path>\..*?)(?P<extras>(?<! )\[[\w, .-]*\])?"
)


class Requirement(str):
    """PEP 508 text, a git URL, or a folder relative to the project: `./lib`, `-e ./lib`."""

    def __init__(self, text: str) -> None:
        folder = _FOLDER.fullmatch(text)
        require_plain(text, "requirement", is_folder=bool(folder))
        editable, self.folder, self.extras = folder.groups("") if folder else ("", "", "")
        self.editable = bool(editable)
        plain = _PLAIN.fullmatch(text)
        self._is_pep_508 = not (folder or re.fullmatch(r"git\+\S+", text))
        named = plain["name"] if plain else self.parsed and self.parsed.name
        # The text itself where only a build can tell the name.
        self.name = canonical(named) if named else self.folder or text

    @cached_property
    def parsed(self) -> "packaging.requirements.Requirement | None":
        return _parse(self) if self._is_pep_508 else None

    def applies(self, marker_values: dict[str, str]) -> bool:
        marker = self.parsed and self.parsed.marker
        return not marker or marker.evaluate(marker_values)

    def with_versions(self, versions: str) -> "Requirement":
        """Its extras and its marker stay. A folder or an address has no versions to change."""
        if not (parsed := self.parsed) or parsed.url:
            return self
        extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
        marker = f"; {parsed.marker}" if parsed.marker else ""
        return Requirement(f"{parsed.name}{extras}{versions}{marker}")


class CondaSpec(str):
    """`[CHANNEL::]NAME [VERSION]`. rattler judges the version, and only when there is a solve."""

    def __init__(self, text: str) -> None:
        require_plain(text, "conda package")
        self.channel, _, self.spec = text.strip().rpartition("::")
        self.name = conda_name_of(self.spec)
        self.versions = self.spec[len(self.name) :].strip()


Named = TypeVar("Named", bound=Requirement | CondaSpec)


def conda_name_of(spec: str) -> str:
    # Not rattler's MatchSpec: every command reads these, and most never load rattler.
    return re.split(r"[\s=<>!~\[]", spec)[0].lower()


def name_in(typed: str, kind: type[Requirement | CondaSpec] = Requirement) -> str:
    """The text itself, if it is no such package."""
    try:
        return kind(typed).name
    except ProvisionError:
        return typed


def merged(old: Sequence[Named], new: Sequence[Named]) -> tuple[Named, ...]:
    """`old`, with each of `new` in place of what it held for that package and marker."""

    def key(item: Named) -> tuple[str, str]:
        return item.name, "".join(item.partition(";")[2].replace("'", '"').split())

    replaced = set(map(key, new))
    kept = [item for item in old if item in new or key(item) not in replaced]
    return tuple(dict.fromkeys([*kept, *new]))


def normalised(requirement: str) -> str:
    """Equal for spellings that differ only in spacing or in the name's case. Locks hash this."""
    match = None if requirement.startswith(("git+", ".")) else _NAME.match(requirement)
    if not match:
        return requirement
    return canonical(match[0]) + re.sub(r"\s+", "", requirement[match.end() :])


def _parse(text: str) -> "packaging.requirements.Requirement":
    import packaging.requirements

    try:
        return packaging.requirements.Requirement(text)
    except packaging.requirements.InvalidRequirement as error:
        raise ProvisionError(
            "requirement-invalid",
            f"{text!r} isn't a requirement: {str(error).splitlines()[0]}.",
            'Write it like "pandas", "pandas>=1.1,<2", "./folder" or "name @ git+URL".',
        ) from error


def require_plain(text: str, kind: str, *, is_folder: bool = False) -> str:
    """Refuse what another program would take for an option, and what mustn't be committed."""
    if redact(text) != text:
        raise ProvisionError(
            "credentials-in-request",
            f"The {kind} {text} holds a password or token, and provision.toml gets committed.",
            "Leave it out of the URL and put it in your netrc file.",
        )
    # uv would expand ${NAME} from the environment, and read " --x" as an option of the line.
    # A folder reaches it as a URL, so "proj - Copy" is safe, though "lib --x" is surely a mistake.
    option = r"\s--\w|\s#|\\$" if is_folder else r"^-|\s-|\s#|\\$"
    if not text or not text.isprintable() or "${" in text or re.search(option, text):
        raise ProvisionError(
            "requirement-invalid",
            f"{text!r} isn't a {kind}: options, comments, variables and line breaks "
            "aren't allowed.",
            f"Give one {kind} and nothing else.",
        )
    return text


def as_local_line(place: str, editable: bool) -> str:
    """The requirement on a folder or an archive, as a requirements file spells it."""
    return f"-e {place}" if editable else place
