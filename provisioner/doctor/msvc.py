"""Microsoft's Visual C++ runtime. Of its copies, the first that a process loads serves them all."""

import os
import re
from pathlib import Path

from packaging.specifiers import SpecifierSet

from provisioner.catalog.releases import minor_of, version_key
from provisioner.cuda.linkage import dll_version
from provisioner.cuda.loader import copies_of
from provisioner.doctor.environment import PythonEnvironment
from provisioner.doctor.report import DoctorReport, DoctorSubject
from provisioner.failure.rules.fixes import written
from provisioner.failure.rules.rulebook import checks
from provisioner.problems import Fix, Problem
from provisioner.python_env.distributions import record_text

FILE = "msvcp140.dll"
NEEDED: str = checks()["msvc"]["needed"]


def private_copy(environment: PythonEnvironment) -> Path:
    """Where `repair` puts one, for the hook to load first."""
    return environment.private("msvc") / FILE


def check_runtime(
    subject: DoctorSubject, loaded: Path | None, report: DoctorReport, *, imported: bool
) -> None:
    """`loaded` is the copy that the process had after it tried to import TensorFlow."""
    if not loaded:
        return
    version = dll_version(loaded)
    report.row("Visual C++", f"runtime {version or 'of no known version'}, from {loaded}")
    report.facts["msvc_runtime"] = {"path": loaded, "version": version or None}
    if not _needs_a_recent_one(subject):
        return
    needs = f"TensorFlow {minor_of(subject.tensorflow.version)} needs {NEEDED} or later"
    if _is_old(loaded) and not imported:
        message = f"The Visual C++ runtime that was loaded, {loaded}, is {version}, and {needs}."
        report.add(_fault(subject, message, certain=True))
    for package, copy in _old_copies_in_packages(subject.environment).items():
        message = f"{package} brings the Visual C++ runtime {dll_version(copy)}, and {needs}. "
        message += "A program that loads that copy first can't import TensorFlow."
        report.add(_fault(subject, message, certain=False))


def needs_its_own(subject: DoctorSubject) -> bool:
    """Whether TensorFlow would get one that is too old, at least in some programs."""
    environment = subject.environment
    if os.name != "nt" or not _needs_a_recent_one(subject) or _loads_its_own(environment):
        return False
    usual = next(iter(copies_of(FILE, environment, None)), None)
    return not usual or _is_old(usual) or bool(_old_copies_in_packages(environment))


def _fault(subject: DoctorSubject, message: str, *, certain: bool) -> Problem:
    fixes = [subject.remedy(subject.about._replace(library=FILE))]
    fixes.append(written("msvc") if certain else Fix("Or import tensorflow before other packages."))
    return subject.fault("msvc-runtime", message, *fixes, library=FILE, certain=certain)


def _needs_a_recent_one(subject: DoctorSubject) -> bool:
    return minor_of(subject.tensorflow.version) in SpecifierSet(checks()["msvc"]["releases"])


def _is_old(copy: Path) -> bool:
    version = dll_version(copy)
    return bool(version) and version_key(version) < version_key(NEEDED)


def _loads_its_own(environment: PythonEnvironment) -> bool:
    has_hook = environment.hook_libraries is not None
    return has_hook and bool(environment.state or private_copy(environment).exists())


def _old_copies_in_packages(environment: PythonEnvironment) -> dict[str, Path]:
    """By package. None counts where the hook loads a current one first."""
    if _loads_its_own(environment):
        return {}
    found = {}
    for name, each in environment.distributions.items():
        listed = re.findall(rf"\n([^,\n]*/{re.escape(FILE)}),", record_text(each), re.IGNORECASE)
        for copy in filter(_is_old, map(each.info.parent.joinpath, listed)):
            found[name] = copy
    return found
