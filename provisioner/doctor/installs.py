"""Installs that went wrong: doubled, left half done, or without what a package asks for."""

import os
import re
from collections.abc import Iterable

from provisioner.doctor.installed import TENSORFLOWS
from provisioner.doctor.packages import unmet_requirements, unmet_text
from provisioner.doctor.remedies import new_environments, reinstall_fix
from provisioner.doctor.report import DoctorReport, DoctorSubject, ProgramSubject
from provisioner.problems import Fix, adding
from provisioner.python_env.distributions import recorded_files
from provisioner.python_env.metadata import text_of

# pip renames what it replaces to ~ensorflow. These two find their plugins through such records too.
_LEFTOVER = re.compile(r"[~-]+ensor(flow|board)\w*-.*\.dist-info")
_CODE = (".py", ".so", ".pyd")


def check_doubles(subject: DoctorSubject, report: DoctorReport) -> None:
    environment, tensorflow = subject.environment, subject.tensorflow
    folder = tensorflow.folder.parent
    entries = sorted(os.listdir(folder))
    for name in filter(_LEFTOVER.fullmatch, entries):
        message = f"An install that was cut off left {name} behind."
        fix = Fix(f"Delete what starts with {name[0]} in {folder}.")
        report.add(subject.fault("environment-broken", message, fix))
    for names in (TENSORFLOWS, ("tensorboard", "tb-nightly")):
        stems = (e.removesuffix(".dist-info") for e in entries if e.endswith(".dist-info"))
        found = [stem for stem in stems if stem.partition("-")[0].replace("_", "-") in names]
        # Some distributions hold no code, and only stand for another.
        found = [s for s in found if "/__init__.py," in text_of(folder / f"{s}.dist-info/RECORD")]
        if len({stem.partition("-")[2] for stem in found}) > 1 and not tensorflow.from_conda:
            message = (
                f"{' and '.join(found)} were installed into one folder, so its files are mixed."
            )
            fixes = [] if environment.status else new_environments(environment, tensorflow)
            package = "tensorflow" if names is TENSORFLOWS else names[0]
            report.add(subject.fault("environment-broken", message, *fixes, package=package))


def check_involved(subject: ProgramSubject, names: Iterable[str], report: DoctorReport) -> None:
    """Only for the packages in an error: many working environments have such faults elsewhere."""
    environment, found = subject.environment, subject.environment.distributions
    for name in names:
        files = (file for file in recorded_files(found[name]) if file.suffix in _CODE)
        if lost := next((file for file in files if not file.exists()), None):
            message = f"{name} has lost files, such as {subject.shown(lost)}."
            fixes = [reinstall_fix(environment, name)] if environment.is_repairable else []
            report.add(subject.fault("environment-broken", message, *fixes, library=lost.name))
        if name not in TENSORFLOWS:
            for wanted in unmet_requirements(environment, name):
                message = unmet_text(environment, wanted, name)
                fixes = (
                    []
                    if environment.status or wanted.url
                    else [Fix("Install it", adding(str(wanted)))]
                )
                report.add(
                    subject.fault("dependency-mismatch", message, *fixes, package=wanted.name)
                )
