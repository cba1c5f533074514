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
_BOUND = r"(?:[<>]=?|[=!]=)[0-9]+(?:\.[0-9]+)*"
# A name and simple bounds, as in `pandas>=1.1,<2`. That is certainly valid, so `run` needn't load
# the parser, which would take a third of its time.
_PLAIN = re.compile(rf"(?P<name>{_NAME.pattern})(?:{_BOUND}(?:,{_BOUND})*)?")
# A relative path, as in `-e ./lib[extra]`.
_FOLDER = re.compile(
    r"(?P<editable>(?:-e|--editable) +)?(?P<path>\..*?)(?P<extras>(?<! )\[[\w, .-]*\])?"
)
# The extras of a bare git URL, which end it or follow the name in `#egg=name[extra]&...`.
_GIT_EXTRAS = re.compile(r"\[[\w,.-]*\](?=&|$)")


class Requirement(str):
    """A requirement for pip, which is still a string.

    It is PEP 508 text, a git URL, or a folder relative to the project: `./lib`, `-e ./lib`.
    """

    def __init__(self, text: str) -> None:
        """Check the text and note its parts, or raise if it is invalid or holds a password.

        `name` is normalised, but for a folder or a bare git URL it is that path or URL. `folder`
        is "" unless it is a relative path, which may also be an archive's, and `git_url` unless it
        is a bare git URL. Both are without their `extras`, which is "" for any other requirement.
        """
        folder = _FOLDER.fullmatch(text)
        require_plain(text, "requirement", is_folder=bool(folder))

        parts = folder.groupdict("") if folder else {}
        self.editable = bool(parts.get("editable"))
        self.folder = parts.get("path", "")
        self.extras = parts.get("extras", "")
        self.git_url = ""
        if re.fullmatch(r"git\+\S+", text):
            extras = _GIT_EXTRAS.search(text)
            self.extras = extras[0] if extras else ""
            self.git_url = _GIT_EXTRAS.sub("", text)
        self._is_pep_508 = not (folder or self.git_url)

        if plain := _PLAIN.fullmatch(text):
            self.name = canonical(plain["name"])
        elif self.parsed:
            self.name = canonical(self.parsed.name)
        else:  # only a build can tell the name, so the folder or the URL stands for it
            self.name = self.folder or text

    @cached_property
    def parsed(self) -> "packaging.requirements.Requirement | None":
        """The requirement as `packaging` parses it, or None for a folder or a bare git URL."""
        return _parse(self) if self._is_pep_508 else None

    @property
    def is_from_index(self) -> bool:
        """Whether its package is looked up by name, and isn't a folder's or an address's."""
        return self.parsed is not None and not self.parsed.url

    @property
    def is_exact(self) -> bool:
        """Whether it pins one version, as `==1.2` and `==1.2,<2` do, and `==1.*` doesn't."""
        clauses = self.parsed.specifier if self.parsed else ()
        return any(each.operator in ("==", "===") and "*" not in each.version for each in clauses)

    def applies(self, marker_values: dict[str, str]) -> bool:
        """Whether it has no marker, or its marker holds with these values.

        `marker_values` come from `Platform.marker_values`. Any that they lack are this Python's.
        """
        marker = self.parsed.marker if self.parsed else None
        return not marker or marker.evaluate(marker_values)

    def with_versions(self, versions: str) -> "Requirement":
        """Return the requirement with a specifier such as `<2` in place of its own.

        Its extras and its marker stay. A folder or an address has no versions, and is returned as
        it is.
        """
        parsed = self.parsed
        if not parsed or parsed.url:
            return self
        extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
        marker = f"; {parsed.marker}" if parsed.marker else ""
        return Requirement(f"{parsed.name}{extras}{versions}{marker}")


class CondaSpec(str):
    """A requirement for conda, which is still a string: `[CHANNEL::]NAME [VERSION]`.

    rattler judges the version, and only when there is a solve.
    """

    def __init__(self, text: str) -> None:
        """Check the text and note its parts. `spec` is all of it but the channel."""
        require_plain(text, "conda package")
        self.channel, _, self.spec = text.strip().rpartition("::")
        self.name = conda_name_of(self.spec)
        self.versions = self.spec[len(self.name) :].strip()


Named = TypeVar("Named", bound=Requirement | CondaSpec)


def conda_name_of(spec: str) -> str:
    """Return the package's name in a conda spec such as `ffmpeg>=4`, in lower case."""
    # rattler's MatchSpec isn't used, since every command reads these and most never load rattler.
    return re.split(r"[\s=<>!~\[]", spec)[0].lower()


def name_in(typed: str, kind: type[Requirement | CondaSpec] = Requirement) -> str:
    """Return the package's name in a typed requirement of that kind, or the text if invalid.

    The name is normalised for pip, and in lower case for conda. A folder or a bare git URL is its
    own name.
    """
    try:
        return kind(typed).name
    except ProvisionError:
        return typed


def merged(old: Sequence[Named], new: Sequence[Named]) -> tuple[Named, ...]:
    """Return `old` and `new` together, less what `old` held for a package and marker in `new`."""
    replaced = set(map(_name_and_marker, new))
    kept = [item for item in old if item in new or _name_and_marker(item) not in replaced]
    return tuple(dict.fromkeys([*kept, *new]))


def _name_and_marker(item: Requirement | CondaSpec) -> tuple[str, str]:
    """Return a requirement's package and its marker, without spaces and in one kind of quotes."""
    marker = item.partition(";")[2].replace("'", '"')
    return item.name, "".join(marker.split())


def normalised(requirement: str) -> str:
    """Return a requirement without spaces and with its name normalised.

    So spellings that differ only in spacing or in the name's case become equal. A folder or a bare
    git URL stays as it is. Locks hash this.
    """
    match = None if requirement.startswith(("git+", ".")) else _NAME.match(requirement)
    if not match:
        return requirement
    return canonical(match[0]) + re.sub(r"\s+", "", requirement[match.end() :])


def _parse(text: str) -> "packaging.requirements.Requirement":
    """Parse PEP 508 text, or raise `requirement-invalid`."""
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
    """Return `text`, or raise if it holds a secret or something that could pass for an option.

    Empty text, comments, variables and line breaks are refused too. `kind` is what messages call
    it, such as "channel". `is_folder` says that it is a folder's path.
    """
    if redact(text) != text:
        raise ProvisionError(
            "credentials-in-request",
            f"The {kind} {text} holds a password or token, and provision.toml gets committed.",
            "Leave it out of the URL and put it in your netrc file.",
        )

    # uv would expand ${NAME} from the environment, and read " --x" as an option of the line.
    # A folder reaches it as a URL, so "proj - Copy" is safe, though "lib --x" is surely a mistake.
    option = r"\s--\w" if is_folder else r"^-|\s-"
    comment_or_continuation = r"\s#|\\$"
    has_syntax = "${" in text or re.search(f"{option}|{comment_or_continuation}", text)
    if not text or not text.isprintable() or has_syntax:
        raise ProvisionError(
            "requirement-invalid",
            f"{text!r} isn't a {kind}: options, comments, variables and line breaks "
            "aren't allowed.",
            f"Give one {kind} and nothing else.",
        )
    return text


def as_local_line(place: str, editable: bool) -> str:
    """Return the requirement on a folder or an archive, as a requirements file spells it."""
    return f"-e {place}" if editable else place
