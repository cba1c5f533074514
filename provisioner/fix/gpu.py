"""A GPU that TensorFlow didn't find is a failure too. `doctor`'s checks say why."""

from provisioner.doctor.examination import DoctorOptions, examine_provisioned
from provisioner.doctor.remedies import ways_to_the_gpu
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.environment.status import Status
from provisioner.fix.consent import Consent
from provisioner.fix.oracle import Stage
from provisioner.planning.compatibility import NO_DEVICE, check_gpu
from provisioner.problems import Command, Fix, Problem, Sync
from provisioner.project.project import Local, Project
from provisioner.reporting import Reporter, size_text
from provisioner.system.host import Host
from provisioner.workflow.apply import apply
from provisioner.workflow.workspace import exclusive

NOT_FOUND = "gpu-not-found"


def is_expected(locked: LockedEnvironment, host: Host) -> bool:
    """Whether there is a GPU that this lock should use. A broken driver doesn't say which it is."""
    source = locked.for_platform(host.platform).source
    is_broken = host.driver_crashed or host.driver_status not in (None, 0, NO_DEVICE)
    if source == "none" or not (host.gpus or is_broken):
        return False
    return not check_gpu(locked.release, host.platform, host, source)


def faults(stage: Stage, host: Host) -> list[Problem]:
    """Why the last run went without the GPU that it should have had. Empty if it didn't."""
    locked, found = stage.locked, stage.run.gpus
    if not found or any(found) or not is_expected(locked, host):
        return []
    if locked.no_cuda:
        message = (
            "TensorFlow didn't find the GPU: NVIDIA's libraries were left out on this machine."
        )
        fixes = [Fix("Install them", Sync(("--cuda",), locked.name))]
        if Local(cuda=True).updated(Local()).cuda is False:
            fixes.insert(0, Fix("Unset PROVISION_NO_CUDA."))
        return [Problem(NOT_FOUND, message, tuple(fixes), "error")]
    report = examine_provisioned(
        Project(locked.project.root), locked.name, DoctorOptions(compute=False)
    )
    is_listed = bool(report.facts.get("gpus_listed"))
    if 0 not in found and (is_listed or not report.faults):  # the run itself didn't tell
        return []
    message = "TensorFlow didn't find the GPU in this program, though it does by itself."
    fix = Fix(
        "Look for what the command changes first: PATH, LD_LIBRARY_PATH, or an import of PyTorch."
    )
    return report.faults or [Problem(NOT_FOUND, message, (fix,), "error")]


def restore(
    stage: Stage, host: Host, consent: Consent, reporter: Reporter
) -> LockedEnvironment | None:
    """Installs NVIDIA's libraries if they were left out or are damaged, and returns the result."""
    locked, found = stage.locked, stage.run.gpus
    if stage.run.faults or not found or any(found) or not is_expected(locked, host):
        return None
    if locked.no_cuda:
        size = size_text(sum(package.size for package in locked.spare_packages))
        question = (
            f"TensorFlow can't use the GPU without NVIDIA's libraries ({size}). Install them?"
        )
        if Local(cuda=True).updated(Local()).cuda is False or not consent.to(question):
            return None
    elif not Status(Project(locked.project.root), locked.name).damaged_files:
        return None
    reporter.say("\nTensorFlow didn't find the GPU. Installing NVIDIA's libraries")
    with exclusive(reporter) as project:
        apply(read_environment(project, locked.name, Local(cuda=True)), reporter, check=True)
    reporter.say("\nRunning the program again")
    return read_environment(Project(project.root), locked.name)


def on_the_cpu(stage: Stage, host: Host) -> Problem | None:
    """Why TensorFlow used the CPU, where that is no failure but may come as a surprise."""
    locked = stage.locked
    source = locked.for_platform(host.platform).source
    if not stage.run.gpus or any(stage.run.gpus) or is_expected(locked, host):
        return None
    if source == "none" and not host.gpus:
        return None
    why = "this release doesn't support the GPU" if host.gpus else "no NVIDIA GPU is in reach"
    why = 'provision.toml has source = "none"' if source == "none" else why
    fixes = ways_to_the_gpu(locked.release, host, locked.request) if host.gpus else []
    fixes = fixes or [Fix("See why", Command("doctor"))]
    return Problem("on-the-cpu", f"TensorFlow used the CPU, since {why}.", tuple(fixes))
