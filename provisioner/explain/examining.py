"""What the environment that a log came from adds to it."""

import os
from dataclasses import replace
from pathlib import Path

from provisioner.catalog.modules import distributions_of
from provisioner.catalog.names import canonical
from provisioner.catalog.releases import minor_of
from provisioner.doctor import installs
from provisioner.doctor.environment import PythonEnvironment
from provisioner.doctor.examination import DoctorOptions, examine
from provisioner.doctor.installed import find_tensorflow
from provisioner.doctor.programs import find_programs
from provisioner.doctor.report import DoctorReport, ProgramSubject
from provisioner.environment.state import ForeignState, read_state
from provisioner.explain.diagnosis import UNEXPLAINED, diagnose_log, unexplained
from provisioner.explain.log import Log
from provisioner.failure.findings import errors_in
from provisioner.failure.rules.clues import gather
from provisioner.failure.rules.rulebook import rules, terms
from provisioner.failure.rules.scan import Hit
from provisioner.failure.symptoms import named_lack
from provisioner.problems import Problem
from provisioner.python_env.interpreters import is_prefix


def prefix_named_by(log: Log) -> Path | None:
    """Its Python will be started, so a log mustn't be able to point at files that came with it."""
    for prefix in map(Path, log.prefixes):
        is_plain = prefix.is_absolute() and str(prefix) == os.path.normpath(prefix)
        if not is_plain or str(prefix).startswith(("/proc/", "/dev/", "\\\\", "//")):
            continue
        if os.path.isdir(prefix) and is_prefix(prefix):
            is_own = not hasattr(os, "getuid") or prefix.stat().st_uid in (0, os.getuid())
            if is_own and not isinstance(read_state(prefix), ForeignState):
                return prefix
    return None


def may_be_from(log: Log, environment: PythonEnvironment) -> bool:
    """For a log that names no environment."""
    clues, tensorflow = gather(log.hits), find_tensorflow(environment)
    if not tensorflow:
        return bool(environment.state or find_programs(environment))
    minor = minor_of(tensorflow.version)
    return clues.platform in ("", environment.platform) and minor in (clues.stated or [minor])


def diagnose_with(log: Log, environment: PythonEnvironment) -> list[Problem]:
    """doctor's findings take the place of the log's of the same cause, and of its guesses."""
    report = examine(environment, DoctorOptions(not log.may_be_the_gpu, compute=False))
    assert report.remedy
    involved = _involved(log, environment)
    installs.check_involved(ProgramSubject(environment, report.remedy), involved, report)
    from_log = diagnose_log(
        replace(log, hits=_known(report, environment) + log.hits), report.remedy
    )
    aside = set() if log.may_be_the_gpu else set(terms()["gpu-causes"])
    seen = [fault for fault in report.faults if fault.code not in aside]
    seen.sort(key=lambda f: (f.code != "environment-broken", f.details.package not in involved))
    merged = DoctorReport()
    if report.facts.get("imports") is False or any(f.code == "environment-broken" for f in seen):
        merged.add(*seen)
    for each in errors_in(from_log):
        same = [fault for fault in seen if _is_about_the_same(fault, each)]
        # doctor would have seen any other candidate.
        is_open = not seen and each.code in (
            "out-of-memory",
            "dependency-mismatch",
            "package-missing",
            UNEXPLAINED,
        )
        if each.code not in aside:
            if same:
                merged.add(*same)
            elif each.details.certain or is_open:
                merged.add(each)
    merged.add(*seen)
    if not merged.findings and log.failure:
        merged.add(unexplained(log, log.failure))
    merged.add(*report.faults, *(f for f in from_log if f.code in aside or f.severity != "error"))
    if len(faults := merged.faults) == 1 and faults[0].code == "out-of-memory":
        merged.findings[0] = faults[0]._replace(details=faults[0].details._replace(certain=True))
    return merged.findings


def _is_about_the_same(fault: Problem, finding: Problem) -> bool:
    return fault.code == finding.code and finding.details.package in ("", fault.details.package)


def _known(report: DoctorReport, environment: PythonEnvironment) -> list[Hit]:
    """The release and the GPUs, as if the log had stated them."""
    is_for_cpu = environment.state and environment.state.source == "none"
    version, gpus = report.facts.get("tensorflow"), () if is_for_cpu else environment.host.gpus
    hits = [Hit(rules()["stated-version"], {"version": minor_of(version)}, "")] if version else []
    if environment.host.wsl:
        hits.append(Hit(rules()["wsl"], {}, ""))
    hits += [Hit(replace(rules()["examined"], platform=environment.platform), {}, "")]
    return hits + [Hit(rules()["card"], {"capability": str(gpu.capability)}, "") for gpu in gpus]


def _involved(log: Log, environment: PythonEnvironment) -> list[str]:
    """The installed packages that the error passed through or is about."""
    modules = [named_lack(log.failure), *log.modules] if log.failure else []
    names = (n for m in modules for n in (*distributions_of(m), canonical(m.partition(".")[0])))
    return [name for name in dict.fromkeys(names) if name in environment.distributions]
