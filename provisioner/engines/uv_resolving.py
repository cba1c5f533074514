"""Asking uv which versions and files fit an interpreter that needn't be here."""

import re
import tomllib
from collections.abc import Collection, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from provisioner.engines.uv import COMPILE, Interpreter, options_for, uv
from provisioner.engines.uv_failures import UvFailure
from provisioner.system.cache import scratch_folder

NO_DATE = "9999-01-01"  # in `Resolution.dates`, it frees a package from `as_of`
_WITHDRAWN = "was withdrawn by its authors"
# Words of the resolver's prose that can stand where a package's name does.
_WORDS = {"all", "one", "only", "the", "there", "we", "you", "your"}
# What the resolver says, and our words for it.
_FACTS = (
    (r"(\S+) depends? on (\S+)", "{} needs {}"),
    (
        r"(\S+) ha(?:s|ve) no (?:usable wheels|wheels with)",
        "{} has no wheel for this Python and platform",
    ),
    (r"there (?:is no version|are no versions) of (\S+)", "the index has no {}"),
    (r"only (\S+) is available", "the index has only {}"),
    (r"(\S+) (?:was|were) yanked", f"{{}} {_WITHDRAWN}"),
    (r"(\S+) ha(?:s|ve) invalid metadata", "{} has metadata that installers refuse"),
)


@dataclass(frozen=True)
class Resolution:
    """What uv is asked to resolve. Requirements of every kind are lines in pip's format."""

    requirements: Sequence[str]
    interpreter: Interpreter
    constraints: Sequence[str] = ()
    held: Sequence[str] = ()  # constraints too, for one attempt
    overrides: Sequence[str] = ()  # stand in for every requirement on their packages
    excluded: Collection[str] = ()  # packages that are left out, whoever needs them
    preferred: Sequence[str] = ()  # pins that are kept where they fit
    wheels_only: Set[str] = frozenset()  # packages that mustn't be built from source, or ":all:"
    as_of: str = ""  # a day, as 2021-05-31: files that came out later are ignored
    # By package, a day in place of `as_of`. Without that, these are ignored.
    dates: dict[str, str] = field(default_factory=dict)
    lowest: bool = False  # the oldest version of each of `requirements`, not the newest
    offline: bool = False


def resolve(problem: Resolution) -> dict[str, list[str]]:
    """Return each pin that uv chooses, such as "six==1.16.0", with the packages that need it.

    Those lists are uv's `# via` notes as they stand, so an entry may also be "" or name an input,
    such as "-c FILE". Raises `UvFailure` if there is no solution.
    """
    options = [*options_for(problem.interpreter), "--annotation-style=line", "--no-sources"]
    options += [f"--only-binary={name}" for name in sorted(problem.wheels_only)]
    if problem.lowest:
        options.append("--resolution=lowest-direct")
    if problem.as_of:
        options.append(f"--exclude-newer={problem.as_of}T23:59:59Z")
        for name, day in problem.dates.items():
            options.append(f"--exclude-newer-package={name}={day}T23:59:59Z")

    inputs = {
        "constraints": [*problem.constraints, *problem.held],
        "overrides": problem.overrides,
        "excludes": problem.excluded,
        "output-file": problem.preferred,  # uv prefers the pins that it finds there
    }
    with scratch_folder() as scratch:
        for option, lines in inputs.items():
            (scratch / f"{option}.txt").write_text("\n".join(lines), encoding="utf-8")
            # Relative, since uv splits some of these paths at spaces.
            options.append(f"--{option}={scratch.name}/{option}.txt")
        listing = uv(*COMPILE, *options, lines=problem.requirements, offline=problem.offline)

    rows = (line.partition("  # via ") for line in listing.splitlines() if line)
    return {pin.strip(): parents.strip().split(", ") for pin, _, parents in rows}


def refresh_metadata(requirement: str, interpreter: Interpreter) -> None:
    """Have uv read the metadata of a package in a local folder again, and not from its cache.

    `requirement` is its line in a requirements file, such as `-e file:///home/ann/tool`.
    A failure is ignored: it comes again, explained, when the package is resolved.
    """
    options = [*options_for(interpreter), "--no-deps", "--no-sources", "--refresh"]
    with suppress(UvFailure):
        uv(*COMPILE, *options, lines=[requirement])


def name_of(requirement: str) -> str:
    """Return the package's name with which a requirement starts, as it is written."""
    return re.split(r"[^\w.-]", requirement)[0]


def names_in(failure: UvFailure) -> list[str]:
    """Return the packages that uv's account of a failure names, each once, in the order of mention.

    An unknown or unbuilt package comes first. The names are picked out of uv's prose.
    """
    text = f"{failure.unknown_package}== {failure.unbuilt}== {failure.conflict}"
    # A name before an operator such as >=, perhaps with [extras] or {markers} in between.
    before_operator = r"(?<![\w.-])([a-z][\w.-]*+)(?:\[[\w,-]+\]|\{[^}]*\})?[<>=!~]=?"
    after_phrase = r"(?:you require|depends? on|versions? of|because) ([a-z][\w.-]*\w)"
    matches = [*re.finditer(before_operator, text), *re.finditer(after_phrase, text)]
    by_position = sorted((match.start(), match[1]) for match in matches)

    names = [name for _, name in by_position]
    names += re.findall(r"because `([\w.-]+)` \(", failure.output)  # "x was included because `y`"
    return [name for name in dict.fromkeys(names) if name not in _WORDS]


def may_depend_on_platform(failure: UvFailure) -> bool:
    """Whether another Python, a newer C library or a later date might have what is lacking.

    It is a generous guess from the words of uv's account.
    """
    lacking = r"wheel|Python|available|no versions? of|yanked|metadata"
    return bool(failure.unbuilt or failure.unknown_package or re.search(lacking, failure.conflict))


def too_new(failure: UvFailure) -> set[str]:
    """Return the packages whose files uv ignored because they came out after the date."""
    return set(re.findall(r"`([\w.-]+)` was filtered by `exclude-newer", failure.output))


def without_wheels(failure: UvFailure) -> set[str]:
    """Return the packages that uv was told not to build, and that have no usable wheel."""
    return set(re.findall(r"[Ww]heels are required for `([\w.-]+)`", failure.output))


def clashes_in(failure: UvFailure) -> list[str]:
    """Return the facts in the resolver's reasoning, each once: `pandas>=2 needs Python>=3.8`.

    That a version was withdrawn is said only if there is no other fact.
    """
    text = re.sub(r"\{[^}]*\}|(all|one) of: ", "", failure.conflict)
    facts: dict[tuple[str, str], str] = {}  # by the first and the last package that each names

    # Of all the Pythons that a package's versions need, the oldest is the one to name. It is
    # sorted last, so it overwrites the others.
    needed = re.findall(r"([\w.-]+)[<>=]\S* depends? on Python>=(\d+)\.(\d+)", text)
    for name, major, minor in sorted(needed, key=lambda each: -int(each[2])):
        facts[name, "Python"] = f"{name}, at those versions, needs Python>={major}.{minor}"

    for pattern, words in _FACTS:
        for found in re.finditer(pattern, text):
            parts = [part.rstrip(",.") for part in found.groups()]
            facts.setdefault((name_of(parts[0]), name_of(parts[-1])), words.format(*parts))

    others = [fact for fact in facts.values() if not fact.endswith(_WITHDRAWN)]
    return others or list(facts.values())


def pylock_entries(
    pins: Sequence[str], interpreter: Interpreter, *, index: str = "", offline: bool = False
) -> list[dict[str, Any]]:
    """Return the pylock.toml entry of each pin, which lists its files with their URLs and hashes.

    They come from `index`, or else from the user's indexes. A bare name gives the newest version
    that fits `interpreter`. Dependencies aren't added, and the order is uv's.
    """
    if not pins:
        return []
    options = [*options_for(interpreter), "--no-deps", "--format=pylock.toml"]
    if index:
        options += [f"--index={index}", f"--default-index={index}"]
    listing = uv(*COMPILE, *options, lines=pins, offline=offline)
    return list(tomllib.loads(listing).get("packages", []))


def entries_just_resolved(
    pins: Sequence[str], interpreter: Interpreter, *, offline: bool
) -> list[dict[str, Any]]:
    """Return the pylock.toml entries of pins that were resolved a moment ago.

    uv's cache is tried first, which has them if the index lets its pages be kept.
    """
    with suppress(UvFailure):
        return pylock_entries(pins, interpreter, offline=True)
    return pylock_entries(pins, interpreter, offline=offline)
