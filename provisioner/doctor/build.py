"""The TensorFlow build, its import, and the GPUs that it lists."""

import re
from pathlib import Path

from provisioner.catalog.kernels import KERNEL_PATCH
from provisioner.catalog.releases import releases
from provisioner.cuda.loader import obstacles_within
from provisioner.doctor import packages, running
from provisioner.doctor.installed import PROGRAM, binary_in
from provisioner.doctor.libraries import finding_about
from provisioner.doctor.remedies import fixes_for_gpu, new_environments, ways_to_the_gpu
from provisioner.doctor.report import DoctorReport, DoctorSubject
from provisioner.install.setup.kernel_patch import kernel_state
from provisioner.planning.compatibility import CARD_UNSUPPORTED, assess_system, check_gpu
from provisioner.problems import Fix, Problem
from provisioner.project.request import Request
from provisioner.reporting import plural
from provisioner.system.host import Host


def check_build(subject: DoctorSubject, report: DoctorReport) -> None:
    tensorflow, platform = subject.tensorflow, subject.environment.platform
    release, name = tensorflow.release, tensorflow.distribution.name
    build = tensorflow.build(platform)
    kind = "a GPU build" if tensorflow.has_gpu_code else "a CPU-only build"
    if release and build:
        kind = f"built for CUDA {release.cuda} and cuDNN {build.cudnn}"
    report.row("TensorFlow", f"{name} {tensorflow.version}, {kind}")
    report.facts |= {"tensorflow": tensorflow.version, "gpu_build": tensorflow.has_gpu_code}
    if release and release.is_patched:
        report.row("TensorFlow", "its kernels are patched for RTX 50 GPUs")
        if kernel_state(tensorflow.folder.parent) != "patched":
            file = Path(KERNEL_PATCH.file).name
            report.add(_broken(subject, f"{file} is damaged.", library=file))
    if tensorflow.has_gpu_code and not build:
        report.note(
            "This isn't one of the PyPI builds that provision knows, so its libraries are judged "
            "only by what TensorFlow itself reports."
        )
    host, status = subject.environment.host, subject.environment.status
    if subject.source == "none" and host.gpus and not tensorflow.has_gpu_code:
        request = status.project.requests.get(status.name) if status else None
        ways = ways_to_the_gpu(release, host, request or Request(release.minor)) if release else []
        report.note("There is a GPU here, and this environment has the CPU's build.", *ways)
    if tensorflow.has_gpu_code or subject.source == "none":
        return
    # One that the catalog doesn't have is newer than all that it has.
    latest = list(releases().values())[-1]
    if no_build := check_gpu(release or latest, platform, Host(platform)):
        fixes = fixes_for_gpu(subject.environment, tensorflow)
        message = no_build.message if release else f"{name} {tensorflow.version} has no GPU build."
        report.add(subject.fault(no_build.code, message, *fixes))
    else:
        message = f"{name} {tensorflow.version} is a CPU-only build: it can't use any GPU."
        has_builds = platform in (release or latest).cuda_builds
        fixes = [] if has_builds else [Fix("CUDA builds exist for x86-64 Linux and Windows.")]
        report.add(subject.fault("gpu-unsupported", message, *fixes, package=name))


def _broken(subject: DoctorSubject, message: str, library: str = "") -> Problem:
    """`repair` doesn't install TensorFlow itself again."""
    fixes = [] if subject.source else new_environments(subject.environment, subject.tensorflow)
    return subject.fault("environment-broken", message, *fixes, library=library)


def explain_import(subject: DoctorSubject, run: running.ExerciseRun, report: DoctorReport) -> None:
    tensorflow, step = subject.tensorflow, run.steps["import"]
    report.row("Import", f"fails: {step.summary}")
    report.facts |= {"imports": False, "import_error": step.summary}
    if tensorflow.release:
        # Only now: some wheels run on less than the catalog promises.
        for problem in assess_system(subject.environment.host, tensorflow.release):
            fixes = (*problem.fixes, Fix("Use another machine."))
            report.add(subject.fault(problem.code, problem.message, *fixes))
    found = []
    if "DLL" in step.error and (native := binary_in(tensorflow.folder, PROGRAM.native)):
        obstacles = obstacles_within(native, subject.environment)
        found = [finding_about(obstacle, subject) for obstacle in obstacles]
    found = found or subject.explained(step.error)
    found = [f for f in found if f.details.certain or f.code != "cpu-no-avx"]  # it was checked
    build = tensorflow.build(subject.environment.platform)
    only_the_driver = {f.code for f in found} == {"driver-missing"}
    if build and build.linked and only_the_driver and not subject.environment.host.gpus:
        return  # the driver's own check has had its say
    unmet = [] if tensorflow.from_conda else packages.requirement_findings(subject)
    known = {fault.code for fault in report.faults}
    if any(finding.code in known for finding in found):
        return
    fallback = _broken(subject, "TensorFlow fails at import.")
    explained = "dependency-mismatch" in known or known & {
        "cpu-no-avx",
        "system-runtime-too-old",
        "msvc-runtime",
    }
    report.add(*(found or unmet or ([] if explained else [fallback])))


def check_listing(subject: DoctorSubject, run: running.ExerciseRun, report: DoctorReport) -> bool:
    """Whether TensorFlow sees a GPU, as far as it can say."""
    step = run.steps["gpus"]
    count = None if step.result is None else int(step.result)
    listed = ""
    if count is not None:
        listed = f", and lists {plural(count, 'GPU') if count else 'no GPU'}"
    report.row("Import", "works" + (", but listing GPUs fails" if step.error else listed))
    report.facts |= {"imports": True, "gpus_listed": count}
    hidden = count == 0 and subject.environment.host.gpus and subject.source != "none"
    guarded = re.search(r"^provision: (.*), so the CPU is used\. (.*)", run.log, re.MULTILINE)
    if guarded and not report.faults:
        message = f"The hook hides the GPU: {guarded[1]}."
        report.add(subject.fault(CARD_UNSUPPORTED, message, Fix(guarded[2])))
    elif (step.error or hidden) and not report.faults:
        message = "The driver has a GPU, but TensorFlow doesn't list it."
        fallback = subject.fault("library-missing", message, evidence=step.summary)
        report.add(*(running.failure_findings(subject, step.error, run.log) or [fallback]))
    return count != 0 and not step.error
