"""Another project's files and code -> a request, and the account of how it came about."""

import difflib
import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from provisioner.catalog.companions import usages
from provisioner.catalog.names import canonical
from provisioner.catalog.releases import Release, minor_of, releases
from provisioner.errors import ProvisionError
from provisioner.importers.code.cuda_sources import wants_compiler
from provisioner.importers.code.main_program import main_program, needs_installing
from provisioner.importers.code.reading import ProjectCode, read_code
from provisioner.importers.code.releases import NameEvidence, tensorflow_evidence
from provisioner.importers.discovery import read_path, require_something
from provisioner.importers.formats.project_lock import apply_lock
from provisioner.importers.infer import code_packages, object_detection, release_of_the_time
from provisioner.importers.infer.dating import ProjectDate, date_of, no_later_than
from provisioner.importers.infer.merging import as_requirement, keep_channels, merge
from provisioner.importers.infer.model_evidence import ModelEvidence
from provisioner.importers.infer.python_choice import (
    choose_python,
    nearest_python_with_wheel,
    stated_python,
)
from provisioner.importers.infer.tensorflow_choice import TensorFlowChoice, choose_tensorflow
from provisioner.importers.infer.translation import PackageTranslator
from provisioner.importers.list_files import is_package
from provisioner.importers.listing import Entry, ImportChange, Listing, with_release
from provisioner.importers.project_models import add_models
from provisioner.importers.rules import is_listed
from provisioner.importers.versions import known_pythons, overlap
from provisioner.planning.compiler import NVCC
from provisioner.problems import Command, Fix, Manual, Problem, distinct
from provisioner.project.request import Request
from provisioner.project.requirements import CondaSpec, conda_name_of
from provisioner.reporting import some_of
from provisioner.system.paths import dotted_or_absolute, dotted_path


@dataclass(frozen=True)
class Imported:
    """The request that another project comes to, and the account of how it came about."""

    request: Request  # without the user's --with and the like, or any source or platform
    python_range: str  # PEP 440; empty where `request.python` is set or anything goes
    files: list[Path]  # the lists, locks and the like that were read
    changes: list[ImportChange]
    warnings: list[Problem]
    evidence: dict[str, list[str]] = field(default_factory=dict)  # TensorFlow, Python, Date...
    code_files: int = 0  # how many were read
    # Its `tf.*` and `keras.*` names, its usages, and its models' requirements, such as `since:2.4`.
    api_names: frozenset[str] = frozenset()
    # The names of the packages that locking may leave out: inferred ones, and those of an export
    # that only conda may have had.
    guessed: frozenset[str] = frozenset()
    unlisted: list[str] = field(default_factory=list)  # what `without` has and the project lacks
    release: Release | None = None  # the one that planning will take
    package: Path | None = None  # the project's folder, if its code needs it installed
    program: Path | None = None  # the file that its user most likely runs
    models: list[dict[str, Any]] = field(default_factory=list)  # JSON on how each is loaded
    question: Problem | None = None  # if set, the release is a guess that changes results
    possible: list[str] = field(default_factory=list)  # the releases that files and code allow


def import_project(
    path: Path,
    project_root: Path,
    *,
    platforms: tuple[str, ...],
    tensorflow: str = "",
    python: str = "",
    typed: Request = Request(""),  # noqa: B008
    without: Collection[str] = (),
    last_resort: Collection[Path] = (),
) -> Imported:
    """Read the project, file, model or environment at `path`, and work out a request for it.

    Folders in the request are relative to `project_root`, where provision.toml goes. `tensorflow`,
    `python` and `platforms` replace those fields of `typed`, the user's options, which win over the
    project. The caller must still join `typed` to the result: a package that it asks for is left
    out. An `as_of` of "now" there keeps the request undated. `without` names packages to leave out.
    The locks at the real paths in `last_resort` count only where the folder has nothing else.
    """
    typed = replace(typed, tensorflow=tensorflow, python=python, platforms=platforms)
    try:
        listing, code = _read(Path(os.path.abspath(path)), last_resort)
    except OSError as error:
        raise ProvisionError(
            "project-file-unreadable",
            f"Can't read {error.filename or path}: {error.strerror}.",
            "Check the path and its permissions.",
        ) from error
    require_something(listing, has_code=bool(code.facts_by_file))
    report = listing.report

    asked = {entry.name for entry in listing.entries} | {each.name for each in typed.requirements}
    has_tf_keras = bool(typed.compat) or "tf-keras" in asked
    names = tensorflow_evidence(code, has_tf_keras=has_tf_keras)
    dated = None if typed.as_of or listing.is_environment else _project_date(listing, code)
    models = ModelEvidence(listing, code, is_dated=bool(dated))
    request, python_range, choice = _release_python_and_date(listing, names, models, dated, typed)
    request, model_reports = models.added_to(request, choice.candidates, typed)

    left_out = set(map(canonical, without))
    entries = _packages(listing, code, choice, typed, left_out)
    conda = tuple(CondaSpec(f"{e.conda}{e.conda_version}") for e in entries if e.conda)
    request = replace(
        request,
        requirements=tuple(as_requirement(e, project_root, report) for e in entries if not e.conda),
        conda_requirements=conda,
        importable=_importable(listing, left_out, project_root),
        channels=keep_channels(listing.channels, report, needed=bool(conda)),
        compiler=NVCC not in left_out and wants_compiler(code, listing, typed),
    )

    _warn_of_python_2(code, listing)
    program = main_program(code, listing.source) if code.facts_by_file else None
    code_packages.warn_of_colab(code, listing)
    unlisted = _warn_of_unmatched(left_out - {NVCC}, listing)

    is_installed = any(entry.path == listing.source for entry in entries)
    is_own_package = code.facts_by_file and is_package(listing.source) and not is_installed
    return Imported(
        request=request,
        python_range=python_range,
        files=list(report.files),
        changes=list(report.changes),
        warnings=distinct(report.warnings),
        evidence=report.evidence,
        code_files=len(code.facts_by_file),
        api_names=_names_and_usages(code, names) | models.requirements,
        guessed=frozenset(e.conda or e.name for e in entries if e.guessed or _may_be_conda_only(e)),
        unlisted=unlisted,
        release=choice.release,
        package=listing.source if is_own_package and needs_installing(code, program) else None,
        program=program,
        models=model_reports,
        question=models.question,
        possible=list(choice.possible),
    )


def _read(path: Path, last_resort: Collection[Path]) -> tuple[Listing, ProjectCode]:
    """Read a project's files and saved models into a listing, and return that with its code.

    The locks at the real paths in `last_resort` are read only if nothing else is found. A checkout
    of the Object Detection API is noted, and not read.
    """
    if folder := object_detection.checkout_at(path):
        return object_detection.read_checkout(path, folder)

    listing = read_path(path, skipped_locks=last_resort)
    code = read_code(listing)
    if last_resort and not (listing.report.files or listing.models or code.facts_by_file):
        listing = read_path(path)
    add_models(code, listing)
    object_detection.notice_imports(code, listing)
    return listing, code


def _importable(listing: Listing, left_out: set[str], root: Path) -> tuple[str, ...]:
    """Return the folders to make importable, relative to `root`, and report each.

    Those whose names are in `left_out`, from `--without`, are skipped.
    """
    kept = [dotted_path(f, root) for f in listing.importable if canonical(f.name) not in left_out]
    for folder in kept:
        listing.report.change(folder, "made importable", "it has no package of its own", "added")
    return tuple(kept)


def _warn_of_unmatched(left_out: set[str], listing: Listing) -> list[str]:
    """Warn of each name from `--without` that the project doesn't name, and return those."""
    known = code_packages.pypi_names(listing.entries) | set(map(conda_name_of, listing.programs))
    known |= {alias for entry in listing.entries for alias in entry.aliases}
    known |= {canonical(folder.name) for folder in listing.importable}

    unmatched = sorted(left_out - known)
    for name in unmatched:
        close = difflib.get_close_matches(name, sorted(known), 1)
        listing.report.warn(
            "without-unmatched",
            f"The project doesn't name {name}. It is only kept out where another package needs it.",
            *(Fix(f"Did you mean {each}?") for each in close),
        )
    return unmatched


def _names_and_usages(code: ProjectCode, evidence: NameEvidence) -> frozenset[str]:
    """Return the `tf.*` and `keras.*` names that the code uses, and the labels of its usages.

    A usage is a way of using a name that rules releases out, such as an optimizer's `lr`.
    """
    names = {name for facts in code.facts_by_file.values() for name in facts.api_names}
    demanded = {label for demands in evidence.demands.values() for label in demands}
    return frozenset(names | demanded.intersection(usages()))


def _may_be_conda_only(entry: Entry) -> bool:
    """Whether an entry of an exported list may be something that only conda's own channels had.

    `pip freeze` in a conda environment also lists what conda put there and PyPI never had.
    """
    return entry.exported and (bool(entry.conda) or is_listed(entry.name, "only-in-conda"))


def _project_date(listing: Listing, code: ProjectCode) -> ProjectDate | None:
    """Return when the project was last worked on, or None if nothing tells or it is only a model.

    Signs of age in its code may put the date earlier than its files' times.
    """
    if not (listing.report.files or code.facts_by_file):
        return None  # a model alone is dated by what saved it
    dated = date_of(listing.source, list(listing.report.files), list(code.facts_by_file))
    signs = [sign for facts in code.facts_by_file.values() for sign in facts.signs]
    return no_later_than(dated, signs)


def _release_python_and_date(
    listing: Listing,
    names: NameEvidence,
    models: ModelEvidence,
    dated: ProjectDate | None,
    typed: Request,
) -> tuple[Request, str, TensorFlowChoice]:
    """Choose the project's TensorFlow, its Python and the date that it is resolved as of.

    `names` says which releases can run its code, and `typed` holds the user's options. Returns a
    request with only those three, the range of Pythons if none was chosen (or else ""), and the
    details of the choice of TensorFlow.
    """
    python, python_range = choose_python(listing, typed.python)
    if minor_of(python) in known_pythons():  # --python may name a patch, such as 3.8.10
        possible = [minor_of(python)]
    else:
        possible = [each for each in known_pythons() if overlap(python_range, f"=={each}.*")]
    choice = choose_tensorflow(listing, names, models, typed.tensorflow, typed.platforms, possible)
    if not typed.python:
        python = nearest_python_with_wheel(python or choice.python, choice, listing)

    asked = replace(typed, tensorflow=choice.text)
    patches = release_of_the_time.available(asked, [minor_of(python)] if python else possible)
    as_of = "" if typed.as_of == "now" else typed.as_of
    if not (typed.as_of or listing.is_environment):
        last_that_runs = names.fitting(releases())[-1]
        as_of = release_of_the_time.resolving_date(dated, patches, last_that_runs, listing.report)

    # Planning will take the first patch that had come out by then.
    published = [each for each in patches if not as_of or str(each.patch.date) <= as_of]
    if published:
        taken = published[0]
        allowed = [release.minor for release in choice.candidates]
        choice = choice._replace(
            candidates=[taken.release], version=taken.patch.version, possible=allowed
        )
        python = python or models.python(taken.pythons) or stated_python(listing, taken.pythons)
        _warn_of_missing_names(names, taken.release.minor, listing, typed)

    if choice.text == "latest" and not as_of and not typed.tensorflow:
        listing.report.warn(
            "tensorflow-unpinned",
            "The project doesn't say which TensorFlow, so the newest that fits is taken.",
            Fix("For older code, name the release of its time with --tf."),
        )
    return Request(choice.text, python, as_of=as_of), "" if python else python_range, choice


def _packages(
    listing: Listing, code: ProjectCode, choice: TensorFlowChoice, typed: Request, without: set[str]
) -> list[Entry]:
    """Return the packages to ask for beside TensorFlow and Python, one entry for each.

    What the code needs and no list names is first added to the listing. Then all of it is adjusted
    to the chosen TensorFlow, to the user's options in `typed` and to the names in `without`.
    """
    release = choice.release
    code_packages.add_mentioned(code, listing)
    if release:
        object_detection.add_requirements(listing, release.minor)
    code_packages.add_imported(code, listing, {each.name for each in typed.requirements})
    if release:
        code_packages.add_companions(code, listing, release.minor)
    code_packages.add_pickled(code, listing)
    apply_lock(listing, release)

    translator = PackageTranslator(choice, listing, typed, without)
    entries = translator.translate(listing.entries)
    named = {entry.name for entry in entries}
    constraints = translator.translate(e for e in listing.constraints if e.name in named)
    entries = merge(entries, constraints, listing)

    decided = without | {spec.name for spec in typed.conda_requirements}
    return entries + code_packages.conda_programs(listing, entries, decided)


def _warn_of_missing_names(
    names: NameEvidence, minor: str, listing: Listing, typed: Request
) -> None:
    """Warn if another release suits the code's names better than `minor`, unless under --compat."""
    fitting = names.fitting(releases())
    if minor not in fitting and not typed.compat:
        fix = with_release("For a release that has more of them", fitting[-1])
        listing.report.warn(
            "names-missing", f"TensorFlow {minor} lacks {names.describe_missing(minor)}.", fix
        )


def _warn_of_python_2(code: ProjectCode, listing: Listing) -> None:
    """Warn of files in Python 2's syntax, with a command that converts them."""
    old_files = [path for path, facts in code.facts_by_file.items() if facts.is_python_2]
    if not old_files:
        return
    shown = some_of([code.relative_name(path) for path in old_files])
    arguments = (dotted_or_absolute(path, Path.cwd()) for path in old_files)
    convert = Command("run", ("python", "-m", "lib2to3", "-w", *arguments))
    listing.report.warn(
        "python-2-code",
        f"Python 2's syntax is in {shown}, and only Python 3 can be installed.",
        Fix("If you need them, this converts them and keeps copies", Manual(then=convert)),
    )
