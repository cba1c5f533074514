"""What would supply a module, an optional dependency or a program that isn't there.

A name that was printed is only ever looked up: it is installed if a table or an installed package
vouches for it, or if its wheel holds the module and the user agrees.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.conda_programs import package_of
from provisioner.catalog.modules import (
    distributions_of,
    module_is,
    needs_no_install,
    rivals_of,
)
from provisioner.catalog.names import canonical
from provisioner.engines.index import published
from provisioner.engines.uv_failures import UvFailure
from provisioner.failure.failure import EXIT, Failure, Frame
from provisioner.failure.symptoms import missing_module
from provisioner.fix.change import Change, explained
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.environment import Environment
from provisioner.fix.oracle import Oracle
from provisioner.fix.own_code import intended_module, is_in_project, package_above, package_to_build
from provisioner.fix.probes.probe import MODULE_SUFFIXES, mentions
from provisioner.fix.pythons import known_pythons
from provisioner.fix.source import Statement
from provisioner.importers.formats.readme import as_requirement_line, offered_for
from provisioner.problems import Edit, adding
from provisioner.project.edits import joined
from provisioner.project.requirements import Requirement
from provisioner.system.paths import dotted_path

_NAME = r"[A-Za-z][\w.-]*\w"
# The places in a message where a package's name would stand, the likeliest first.
_PLACES_OF_A_NAME = (
    rf"[Ii]nstall(?: -[\w-]+)* ['\"`]?({_NAME})",
    rf"['\"`]({_NAME})['\"`]",
    rf"(?:requires?|import|needs?) (?:the )?({_NAME})",
    rf"({_NAME})(?: package| library| module)? (?:is|must be|not) (?:not|required|installed)",
)
# The words, and the kinds of error, with which a library asks for an optional dependency.
_ASKS_FOR = re.compile(r"install|requir|missing|depend|not (available|found)|need|import", re.I)
_KINDS_THAT_ASK = re.compile("Import|Module|Depend|Runtime|Exit|^Exception")
# How shells and libraries name a program, or a shared library, that they can't find.
_NO_PROGRAM = re.compile(
    r"([\w.+-]+)(?:'|\"|`)?(?:: (?:command )?not found|(?: binary| executable)? (?:was |is )?"
    r"not (?:found|installed|in (?:your )?PATH|recognized as an internal))"
    r"|(?:No such file or directory: |[Ff]ailed to execute \D*?|(?:Couldn't|[Cc]annot) find )"
    r"['\"]?([\w+-]+)\b(?![./])"
)
_NO_LIBRARY = re.compile(r"(lib[\w+-]+?)[\d.-]*\.so[\d.]*: cannot open|(\w+) library not found")
# How many characters of an error are searched.
_SEARCHED_FOR_PACKAGES = 1000
_SEARCHED_FOR_PROGRAMS = 3000
_MOST_WORDS = 60  # from each kind of place
_MOST_PACKAGES_TRIED = 2
_MOST_VOUCHED_LOOKED_INTO = 4


def changes(diagnosis: Diagnosis, _: Oracle) -> Iterator[Change]:
    """Yield the changes that add a missing program, module or optional dependency."""
    failure = diagnosis.failure
    environment = diagnosis.environment
    yield from _for_program(failure, environment)

    module = missing_module(failure)
    if module and not environment.owner_of_module(module):
        for change in _for_module(module, diagnosis):
            yield change
            yield from _on_its_last_python(change, diagnosis)

    if not diagnosis.missing_input:
        yield from _for_optional_dependency(failure, environment)
    yield from _for_conditional_name(diagnosis)


def _for_module(module: str, diagnosis: Diagnosis) -> Iterator[Change]:
    """Yield the changes that supply a module which no installed package would hold.

    It comes from the project itself, an address in its README, a package in our table, or else a
    package that is found by looking into wheels.
    """
    failure = diagnosis.failure
    environment = diagnosis.environment
    top = module.partition(".")[0]
    providers = distributions_of(module)
    in_readme = offered_for(module, environment.readme_requirements)
    # A library's clone must run its own code, and not the version that the index has.
    own_package = package_above(top, failure, environment)
    is_a_library = bool(own_package and (own_package / "__init__.py").is_file())

    if is_a_library or (not providers and is_in_project(module, environment)):
        yield from _for_own_package(module, failure, environment)
    elif in_readme and in_readme.url:
        question = (
            f"{in_readme.file.name} installs {top} from {in_readme.url}. Install that? "
            "That runs its build script."
        )
        yield explained(adding(as_requirement_line(in_readme)), question)
    elif providers:
        if not any(name in environment.installed for name in providers):
            for name in providers[:_MOST_PACKAGES_TRIED]:
                yield explained(adding(name))
    elif not (needs_no_install(module) or module_is(top, "generic")):
        yield from _for_unlisted_module(module, in_readme.name if in_readme else None, diagnosis)


def _for_unlisted_module(
    module: str, name_in_readme: str | None, diagnosis: Diagnosis
) -> Iterator[Change]:
    """Yield the change that adds the first likely package whose wheel holds the module, if any.

    It is for a module that our table doesn't know. The change has a question, unless an installed
    package vouches for the name, or it is the one that the project's README tells of.
    """
    environment = diagnosis.environment
    top = module.partition(".")[0]
    known = environment.vouched_for(diagnosis.failure)
    guesses = [name for name in guessed_names(module) if name not in environment.installed]

    vouched = [name for name in (*guesses, *_names_in_error(diagnosis.failure)) if name in known]
    vouched += [name for name in sorted(known) if canonical(top) in name.split("-")]
    if name_in_readme is not None:
        vouched.append(name_in_readme)
    candidates = vouched[:_MOST_VOUCHED_LOOKED_INTO]
    if not intended_module(top, environment):  # strangers register the names of typos
        candidates += guesses

    for name in dict.fromkeys(candidates):
        if name not in environment.installed and _wheel_holds(name, module, diagnosis):
            question = f"Nothing vouches for the package {name}, but it holds {module}. Install it?"
            yield explained(adding(name), "" if name in vouched else question)
            return


def _on_its_last_python(change: Change, diagnosis: Diagnosis) -> Iterator[Change]:
    """Yield the change with another Python, if the package that it adds has no wheel for this one.

    A package may have ended before this Python came out. The newest Python for which its last
    version has a wheel is preferred.
    """
    if "requirements" not in change.edit.add:
        return
    package = Requirement(change.edit.add["requirements"][0])
    versions = published(package.name) if package.is_from_index else {}
    python = diagnosis.environment.python_version
    if not versions or any(files.has_wheel(python) for files in versions.values()):
        return

    last = max(versions)
    pythons = [each for each in reversed(known_pythons()) if versions[last].has_wheel(each)]
    if edit := diagnosis.releases.to_python(pythons, f"{package.name}=={last}"):
        yield change._replace(edit=joined(edit, change.edit))


def guessed_names(module: str) -> list[str]:
    """Return the names that a package with this module may have, the likeliest first.

    For "a.b" they are a, a-b, python-a and pya. A private module has none, and none is TensorFlow.
    """
    parts = [canonical(part) for part in module.split(".") if part.strip("_") == part]
    if not parts or module.startswith("_"):
        return []
    top = parts[0]
    names = [top, "-".join(parts[:2]), "-".join(parts[:3]), f"python-{top}", f"py{top}"]
    return [name for name in dict.fromkeys(names) if name not in DISTRIBUTIONS]


def _wheel_holds(package: str, module: str, diagnosis: Diagnosis) -> bool:
    """Whether the package's wheel has the module, and mentions each name that the code takes.

    The wheel is only unpacked and read. Nothing in it is run. It is False if no version has a wheel
    for this Python, or if the wheel can't be fetched.
    """
    python = diagnosis.environment.python_version
    if not any(files.has_wheel(python) for files in published(package).values()):
        return False

    names = _names_taken_from(module, diagnosis.failure)
    with suppress(UvFailure), diagnosis.probes.unpacked(package, wheel_only=True) as folder:
        stem = folder.joinpath(*module.split("."))
        files = [*stem.parent.glob(f"{stem.name}.*"), *stem.rglob("*.*")]
        code = [file for file in files if file.suffix in MODULE_SUFFIXES]
        return bool(code) and all(mentions(name, code) for name in names)
    return False


def _names_taken_from(module: str, failure: Failure) -> set[str]:
    """Return the names directly inside the module that the failing file imports or uses."""
    if not failure.frames:
        return set()
    statement = Statement.at(failure.frames[-1])
    used = {*statement.file_names, *map(str, statement.file_imports)}
    prefix = f"{module}."
    return {name.removeprefix(prefix).partition(".")[0] for name in used if name.startswith(prefix)}


def _for_own_package(module: str, failure: Failure, environment: Environment) -> Iterator[Change]:
    """Yield the ways to make the project's own module importable: install it, or add its folder."""
    if folder := package_to_build(module, environment):
        requirement = f"-e {dotted_path(folder, environment.root)}"
        if requirement not in environment.request.requirements:
            question = f"{module} is part of the project. Install it? That runs its build script."
            yield explained(adding(requirement), question)
    if package := package_above(module, failure, environment):
        yield explained(Edit(add={"importable": (dotted_path(package, environment.root),)}))


def _for_optional_dependency(failure: Failure, environment: Environment) -> Iterator[Change]:
    """Yield a change for each of the first packages that the error asks for in its own words."""
    if not _ASKS_FOR.search(failure.message[:_SEARCHED_FOR_PACKAGES]):
        return
    if not (_KINDS_THAT_ASK.search(failure.kind) or "install" in failure.message.lower()):
        return

    packages = []
    for word in _names_in_error(failure):
        if word in environment.vouched_for(failure):
            providers = [word]
        else:
            providers = distributions_of(word.replace("-", "_"))
        is_installed = any(name in environment.installed for name in [*providers, *rivals_of(word)])
        if providers and not (is_installed or needs_no_install(word)):
            packages.append(providers[0])

    for package in list(dict.fromkeys(packages))[:_MOST_PACKAGES_TRIED]:
        yield explained(adding(package))


def _for_conditional_name(diagnosis: Diagnosis) -> Iterator[Change]:
    """Yield the changes that add a package without which another may silently leave a name out.

    SciPy, for example, defined `imresize` only if it could import Pillow. So a package is added if
    one of the owner's files both failed to import it and mentions the missing name.
    """
    packages = []
    for name in diagnosis.missing_names:
        for module, importer in diagnosis.probes.baseline(name.probe).failed_imports:
            providers = distributions_of(module)
            is_owners = diagnosis.environment.owner_of(Frame(importer, line=0)) == name.owner
            if providers and is_owners and mentions(name.word, [Path(importer)]):
                packages.append(providers[0])

    for package in list(dict.fromkeys(packages))[:_MOST_PACKAGES_TRIED]:
        yield Change(adding(package))


def _names_in_error(failure: Failure) -> list[str]:
    """Return the error's words that stand where a package's name would, spelt as such names are."""
    if failure.frames and failure.kind != EXIT:
        text = failure.message[:_SEARCHED_FOR_PACKAGES]
    else:  # no exception was raised, so the reason is at the end of what was printed
        text = failure.text[-_SEARCHED_FOR_PACKAGES:]
    words = []
    for place in _PLACES_OF_A_NAME:
        words += re.findall(place, text)[:_MOST_WORDS]
    return list(dict.fromkeys(map(canonical, words)))


def _for_program(failure: Failure, environment: Environment) -> Iterator[Change]:
    """Yield the changes that add, from conda, a program or a system library that wasn't found."""
    asked = {spec.name for spec in environment.request.conda_requirements}
    for package in dict.fromkeys(map(package_of, _missing_program_names(failure))):
        if package and package not in asked:
            yield explained(Edit(add={"conda_requirements": (package,)}))


def _missing_program_names(failure: Failure) -> list[str]:
    """Return the words that may name a program or a shared library which wasn't found."""
    text = failure.text[-_SEARCHED_FOR_PROGRAMS:]
    names = []
    for groups in [*_NO_PROGRAM.findall(text), *_NO_LIBRARY.findall(text)]:
        names += [name for name in groups if name]

    if failure.kind == "FileNotFoundError" and "[WinError 2]" in failure.message:
        # Windows doesn't say which program, so the first word of each string in the code counts.
        for frame in failure.frames:
            names += [each.split()[0] for each in Statement.at(frame).strings if each.strip()]
    return names
