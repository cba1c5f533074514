"""What would supply a module, an optional dependency or a program that isn't there.

A name that was printed is only ever looked up: it is installed if a table or an installed package
vouches for it, or if its wheel holds the module and the user agrees.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.conda_programs import package_of
from provisioner.catalog.modules import (
    comes_with_python,
    distributions_of,
    module_is,
    rivals_of,
)
from provisioner.catalog.names import canonical
from provisioner.engines.index import published
from provisioner.engines.uv_failures import UvFailure
from provisioner.failure.failure import EXIT, Failure
from provisioner.failure.symptoms import missing_module
from provisioner.fix.change import Change, explained
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.environment import Environment
from provisioner.fix.oracle import Oracle
from provisioner.fix.own_code import is_in_project, meant_module, package_above, packages_to_build
from provisioner.fix.probes.probe import MODULE_SUFFIXES, mentions
from provisioner.fix.pythons import known_pythons
from provisioner.fix.source import Statement
from provisioner.importers.formats.readme import as_line, offered_for
from provisioner.problems import Edit, adding
from provisioner.project.edits import joined
from provisioner.project.requirements import Requirement
from provisioner.system.paths import dotted_path

_NAME = r"[A-Za-z][\w.-]*\w"
_ASKS_FOR = re.compile(r"install|requir|missing|depend|not (available|found)|need|import", re.I)
_NO_PROGRAM = re.compile(
    r"([\w.+-]+)(?:'|\"|`)?(?:: (?:command )?not found|(?: binary| executable)? (?:was |is )?"
    r"not (?:found|installed|in (?:your )?PATH|recognized as an internal))"
    r"|(?:No such file or directory: |[Ff]ailed to execute \D*?|(?:Couldn't|[Cc]annot) find )"
    r"['\"]?([\w+-]+)\b(?![./])"
)
_NO_LIBRARY = re.compile(r"(lib[\w+-]+?)[\d.-]*\.so[\d.]*: cannot open|(\w+) library not found")
_MOST_WORDS = 60
_MOST_NAMES = 2


def changes(diagnosis: Diagnosis, _: Oracle) -> Iterator[Change]:
    failure, environment = diagnosis.failure, diagnosis.environment
    yield from _for_program(failure, environment)
    module = missing_module(failure)
    if module and not environment.owner_of_module(module):
        for change in _for_module(module, diagnosis):
            yield change
            yield from _on_its_last_python(change, diagnosis)
    if not diagnosis.missing_input:
        yield from _for_optional(failure, environment)


def _for_module(module: str, diagnosis: Diagnosis) -> Iterator[Change]:
    """A module that no installed package would hold."""
    failure, environment, top = diagnosis.failure, diagnosis.environment, module.partition(".")[0]
    providers, offered = distributions_of(module), offered_for(module, environment.offered)
    # A library's clone must run its own code, and not the version that the index has.
    above = package_above(top, failure, environment)
    is_a_library = bool(above and (above / "__init__.py").is_file())
    if is_a_library or (not providers and is_in_project(top, environment)):
        yield from _for_own_package(module, failure, environment)
    elif offered and offered.url:
        question = f"{offered.file.name} installs {top} from {offered.url}. Install that? "
        yield explained(adding(as_line(offered)), f"{question}That runs its build script.")
    elif providers:
        if environment.installed.keys().isdisjoint(providers):
            yield from (explained(adding(name)) for name in providers[:_MOST_NAMES])
    elif not (comes_with_python(module) or module_is(top, "generic")):
        known = environment.vouched_for(failure)
        guesses = [name for name in guessed_names(module) if name not in environment.installed]
        vouched = [name for name in (*guesses, *_named_in(failure)) if name in known]
        vouched += [name for name in sorted(known) if canonical(top) in name.split("-")]
        vouched += [offered.name] if offered else []
        unvouched = [] if meant_module(top, environment) else guesses
        for name in dict.fromkeys([*vouched[: _MOST_NAMES * 2], *unvouched]):
            if name not in environment.installed and _holds(name, module, diagnosis):
                question = f"Nothing vouches for the package {name}, but it holds {module}. "
                question += "Install it?"
                yield explained(adding(name), "" if name in vouched else question)
                return


def _on_its_last_python(change: Change, diagnosis: Diagnosis) -> Iterator[Change]:
    """A package that is to be added may have ended before this Python."""
    if "requirements" not in change.edit.add:
        return
    package = Requirement(change.edit.add["requirements"][0])
    versions = {} if package.folder else published(package.name)
    python = diagnosis.environment.python_version
    if versions and not any(files.has_wheel(python) for files in versions.values()):
        last = max(versions)
        pythons = [each for each in known_pythons() if versions[last].has_wheel(each)][::-1]
        for edit in diagnosis.releases.to_python(pythons, f"{package.name}=={last}"):
            yield change._replace(edit=joined(edit, change.edit))


def guessed_names(module: str) -> list[str]:
    parts = [canonical(part) for part in module.split(".") if part.strip("_") == part]
    if not parts or module.startswith("_"):
        return []
    names = [parts[0], "-".join(parts[:2]), "-".join(parts[:3]), f"python-{parts[0]}"]
    return [n for n in dict.fromkeys([*names, f"py{parts[0]}"]) if n not in DISTRIBUTIONS]


def _holds(name: str, module: str, diagnosis: Diagnosis) -> bool:
    """Whether its wheel has the module, and the names that the code takes from it."""
    failure, environment = diagnosis.failure, diagnosis.environment
    if not any(files.has_wheel(environment.python_version) for files in published(name).values()):
        return False
    used = {n for frame in failure.frames[-1:] for n in Statement.at(frame).file_names}
    used |= {str(i) for frame in failure.frames[-1:] for i in Statement.at(frame).file_imports}
    taken = {n.split(".")[module.count(".") + 1] for n in used if n.startswith(f"{module}.")}
    with suppress(UvFailure), diagnosis.probes.unpacked(name, wheel_only=True) as folder:
        stem = folder.joinpath(*module.split("."))
        files = [*stem.parent.glob(f"{stem.name}.*"), *stem.rglob("*.*")]
        code = [file for file in files if file.suffix in MODULE_SUFFIXES]
        return bool(code) and all(mentions(word, code) for word in taken)
    return False


def _for_own_package(module: str, failure: Failure, environment: Environment) -> Iterator[Change]:
    for folder in packages_to_build(module, environment):
        requirement = f"-e {dotted_path(folder, environment.root)}"
        if requirement not in environment.request.requirements:
            question = f"{module} is part of the project. Install it? That runs its build script."
            yield explained(adding(requirement), question)
    if package := package_above(module, failure, environment):
        yield explained(Edit(add={"importable": (dotted_path(package, environment.root),)}))


def _for_optional(failure: Failure, environment: Environment) -> Iterator[Change]:
    """A package that the error names in its own words."""
    is_about_one = re.search("Import|Module|Depend|Runtime|Exit|^Exception", failure.kind)
    if not (
        _ASKS_FOR.search(failure.message[:1000])
        and (is_about_one or "install" in failure.message.lower())
    ):
        return
    names = []
    for word in _named_in(failure):
        providers = (
            [word]
            if word in environment.vouched_for(failure)
            else distributions_of(word.replace("-", "_"))
        )
        is_there = not environment.installed.keys().isdisjoint([*providers, *rivals_of(word)])
        names += [] if is_there or comes_with_python(word) else providers[:1]
    yield from (explained(adding(name)) for name in list(dict.fromkeys(names))[:_MOST_NAMES])


def _named_in(failure: Failure) -> list[str]:
    """The words that stand where a package's name would."""
    text = (
        failure.message[:1000] if failure.frames and failure.kind != EXIT else failure.text[-1000:]
    )
    places = (
        rf"[Ii]nstall(?: -[\w-]+)* ['\"`]?({_NAME})",
        rf"['\"`]({_NAME})['\"`]",
        rf"(?:requires?|import|needs?) (?:the )?({_NAME})",
        rf"({_NAME})(?: package| library| module)? (?:is|must be|not) (?:not|required|installed)",
    )
    words = (word for place in places for word in re.findall(place, text)[:_MOST_WORDS])
    return list(dict.fromkeys(map(canonical, words)))


def _for_program(failure: Failure, environment: Environment) -> Iterator[Change]:
    """A program or a library of the system, from conda."""
    text = failure.text[-3000:]
    words = [word for pattern in (_NO_PROGRAM, _NO_LIBRARY) for word in pattern.findall(text)]
    names = [word for pair in words for word in pair if word]
    if failure.kind == "FileNotFoundError" and "[WinError 2]" in failure.message:
        # Windows doesn't say which program, so the statement must.
        strings = (s for frame in failure.frames for s in Statement.at(frame).strings)
        names += [word for string in strings for word in string.split()[:1]]
    asked = {spec.name for spec in environment.request.conda_requirements}
    for package in dict.fromkeys(filter(None, map(package_of, names))):
        if package not in asked:
            yield explained(Edit(add={"conda_requirements": (package,)}))
