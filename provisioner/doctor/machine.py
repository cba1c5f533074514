"""The driver, the cards, the processor and the system."""

import os

from provisioner.catalog.platforms import platforms
from provisioner.catalog.releases import Release
from provisioner.catalog.stacks import Stack
from provisioner.doctor.remedies import REPAIR, fixes_for_gpu
from provisioner.doctor.report import DoctorReport, DoctorSubject
from provisioner.failure.findings import finding
from provisioner.failure.rules.clues import Clues
from provisioner.failure.rules.fixes import fixes_for
from provisioner.failure.rules.rulebook import checks, rules
from provisioner.planning import compatibility
from provisioner.problems import Details
from provisioner.system.host import Host


def describe_machine(host: Host, report: DoctorReport) -> None:
    level = f"for CUDA up to {host.driver_cuda}" if host.driver_cuda else ""
    absent = host.driver_status is None and not host.driver_crashed
    number = ", ".join(filter(None, [host.driver, level]))
    report.row("Driver", "none" if absent else number or "doesn't answer")
    for gpu in dict.fromkeys(host.gpus):
        count = host.gpus.count(gpu)
        report.row("GPU", f"{count} x {gpu}" if count > 1 else str(gpu))
    system = [host.platform]
    if host.wsl:
        system.append("WSL2")
    if host.glibc:
        system.append(f"glibc {host.glibc}")
    report.row("System", ", ".join([*system, "AVX" if host.avx else "no AVX"]))
    report.facts["driver"] = None if absent else {"version": host.driver, "cuda": host.driver_cuda}
    report.facts["gpus"] = [
        {"name": gpu.name, "capability": f"{gpu.capability / 10:.1f}"} for gpu in host.gpus
    ]


def check_driver(host: Host, minor: str, report: DoctorReport, *, allow_no_gpu: bool) -> None:
    if host.gpus:
        return
    rule_id = _rule_for(host)
    if allow_no_gpu and rule_id in (
        "driver-absent",
        "no-device",
        "devices-hidden",
        "devices-misnumbered",
    ):
        report.note("No GPU is in reach here, which --allow-no-gpu accepts.")
        return
    rule, platform = rules()[rule_id], host.platform if host.platform in platforms() else ""
    about, clues = Details(tensorflow=(minor,) if minor else ()), Clues(platform, wsl=host.wsl)
    fixes = fixes_for(rule, about, clues, remedy=lambda _: REPAIR)
    seen = f"cuInit returned {host.driver_status}" if host.driver_status else ""
    seen = "the driver crashed or hung when it was asked" if host.driver_crashed else seen
    report.add(finding(rule.cause, rule.message, *fixes, evidence=seen))


def _rule_for(host: Host) -> str:
    if host.driver_status is None and not host.driver_crashed:
        return "driver-absent"
    if host.driver_status in (0, compatibility.NO_DEVICE):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip()
        if visible[:1] in ("", "-"):
            return "devices-hidden"
        return "no-device" if visible.partition(",")[0] == "0" else "devices-misnumbered"
    return str(checks()["driver-status"].get(str(host.driver_status), "driver-not-started"))


def check_support(
    subject: DoctorSubject, release: Release, stack: Stack, report: DoctorReport
) -> bool:
    """`stack` has the versions that load. Returns whether the first run will compile for long."""
    platform, host = subject.environment.platform, subject.environment.host
    build = release.as_patched(release.cuda_builds[platform], subject.tensorflow.version)
    problems = compatibility.assess(host, platform, release, build, stack)
    for problem in problems:
        if problem.code == compatibility.CARD_UNSUPPORTED:
            fixes = fixes_for_gpu(subject.environment, subject.tensorflow)
            report.add(subject.fault(problem.code, problem.message, *fixes))
        elif problem.code == "driver-too-old":
            report.add(subject.fault(problem.code, problem.message, *problem.fixes))
        else:
            report.note(problem.message, *problem.fixes)
    return any(problem.code == "slow-first-run" for problem in problems)
