"""`doctor`: every check, in order."""

from dataclasses import dataclass
from pathlib import Path

from provisioner.catalog.names import canonical
from provisioner.catalog.releases import minor_of
from provisioner.doctor import installs, machine, msvc, packages, remedies, running
from provisioner.doctor.build import check_build, check_listing, explain_import
from provisioner.doctor.environment import PythonEnvironment, inspect
from provisioner.doctor.installed import TENSORFLOWS, find_tensorflow
from provisioner.doctor.libraries import check_tensorflows, stack_loaded
from provisioner.doctor.programs import check_program, find_programs
from provisioner.doctor.remedies import in_project, sync_fix
from provisioner.doctor.report import DoctorReport, DoctorSubject, ProgramSubject
from provisioner.doctor.tools import check_tools
from provisioner.environment.state import State
from provisioner.environment.status import Status
from provisioner.environment.without_cuda import without
from provisioner.errors import ProvisionError
from provisioner.failure.findings import finding, root_cause_first
from provisioner.install.changes import find_changes
from provisioner.locking.lockfile import read_lock
from provisioner.problems import Fix, Problem, Sync
from provisioner.project.project import Project
from provisioner.reporting import some_of
from provisioner.system.host import detect_host
from provisioner.system.prefix import python_in
from provisioner.system.processes import in_background


@dataclass(frozen=True)
class DoctorOptions:
    allow_no_gpu: bool = False
    compute: bool = True
    ignored_caps: frozenset[str] = frozenset()
    cpu_only: bool = False  # the GPU isn't wanted


def examine_provisioned(project: Project, name: str, options: DoctorOptions) -> DoctorReport:
    status, problem = Status(project, name), f"{name} isn't installed on this machine."
    if status.verdict == "foreign":
        problem = f"{name} came with the project from elsewhere, so nothing in it was started."
    elif status.state.complete:
        try:
            environment = inspect(python_in(status.prefix))
        except ProvisionError as error:
            problem = error.message
        else:
            return examine(environment, options, status)
    broken = finding("environment-broken", problem, remedies.sync_fix(status))
    return _with_the_machine(DoctorReport(status, findings=[broken]), options)


def examine(
    environment: PythonEnvironment, options: DoctorOptions, status: Status | None = None
) -> DoctorReport:
    """Every problem of an environment, the root cause first."""
    status, tensorflow = status or environment.status, find_tensorflow(environment)
    report, hook = DoctorReport(status or environment), environment.hook_libraries is not None
    python = f"{environment.version}, {environment.python}"
    report.row("Python", f"{python}, with the hook" if hook else python)
    report.facts |= {"python": environment.python, "hook": hook}
    remedy, ignored = remedies.remedy_for_theirs(environment, tensorflow), options.ignored_caps
    drift = check_drift(status, report) if status else []
    if status:
        remedy = remedies.remedy_for_ours(status, report.facts["installed_by_hand"])
        ignored = frozenset(map(canonical, status.project.requests[status.name].ignore_caps))
    report.remedy = remedy
    others = [] if options.cpu_only else find_programs(environment)
    if tensorflow:
        source = "none" if options.cpu_only else (environment.state or State()).source
        subject = DoctorSubject(environment, remedy, tensorflow, source, ignored)
        _check_tensorflow(subject, options, report)
    for program in others:
        check_program(program, report)
    if not tensorflow:
        # Someone else's environment needn't be for TensorFlow.
        if environment.state or not others or environment.distributions.keys() & set(TENSORFLOWS):
            report.add(_no_tensorflow(ProgramSubject(environment, remedy)))
        return _with_the_machine(report, options)
    # A cap's finding also says why, and one about a library says more than that it has changed.
    libraries = {fault.details.library for fault in report.faults} - {""}
    report.add(*(each for each in drift if each.details.library not in libraries))
    report.findings = root_cause_first(report.findings)
    return report


def _no_tensorflow(subject: ProgramSubject) -> Problem:
    environment = subject.environment
    if environment.bits != 64:
        message = f"This is a {environment.bits}-bit Python, and TensorFlow needs a 64-bit one."
        return subject.fault("python-unsupported", message)
    message = "TensorFlow isn't installed for this Python."
    if gutted := sorted({"tensorflow", "tensorflow-gpu"} & environment.distributions.keys()):
        message = f"{gutted[0]} is listed as installed, but its files are gone."
    return subject.fault("environment-broken", message, package="tensorflow")


def _with_the_machine(report: DoctorReport, options: DoctorOptions) -> DoctorReport:
    host = detect_host()
    machine.describe_machine(host, report)
    machine.check_driver(host, "", report, allow_no_gpu=options.allow_no_gpu)
    return report


def _check_tensorflow(subject: DoctorSubject, options: DoctorOptions, report: DoctorReport) -> None:
    environment, tensorflow = subject.environment, subject.tensorflow
    release, build = tensorflow.release, tensorflow.build(environment.platform)
    host, minor = environment.host, minor_of(tensorflow.version)
    computes = options.compute and tensorflow.has_gpu_code and host.gpus
    operations = running.operations_for(minor, environment.platform) if computes else []
    exercised = in_background(lambda: running.exercise(environment.python, operations))

    check_build(subject, report)
    installs.check_doubles(subject, report)
    machine.describe_machine(host, report)
    if subject.source != "none":
        known = minor if release else ""
        machine.check_driver(host, known, report, allow_no_gpu=options.allow_no_gpu)
    compiles_first = False
    if release and build and subject.source != "none":
        libraries = check_tensorflows(subject, release)
        report.facts["libraries"] = libraries.describe(report)
        report.add(*libraries.findings())
        compiles_first = machine.check_support(
            subject, release, stack_loaded(subject, release, libraries), report
        )
        check_tools(subject, release, report)
        packages.check_pytorch(subject, libraries.needs, report)
    if release and not tensorflow.from_conda:  # conda's builds are made against other versions
        packages.check_caps(subject, release, report)
        packages.check_add_ons(subject, release, report)

    run = exercised()
    packages.check_pythonpath(subject, report, imports=run.imported)
    msvc.check_runtime(subject, run.msvc_runtime, report, imported=run.imported)
    if not run.imported:
        explain_import(subject, run, report)
        return
    gpus = check_listing(subject, run, report)
    if run.timed_out and compiles_first:
        report.row("Computing", "not finished: the driver is still compiling for this GPU")
    elif any(name in run.steps for name in operations):
        if not report.facts.get("libdevice"):  # a fault already, where it matters
            operations = [name for name in operations if name != "XLA"]
        running.check_results(subject, run, operations, report)
    elif tensorflow.has_gpu_code and options.compute:
        why = "this driver lists GPUs but can't run kernels" if operations and gpus else "no GPU"
        report.row("Computing", f"not run: {why}")


def check_drift(status: Status, report: DoctorReport) -> list[Problem]:
    state, prefix, fix = status.state, status.prefix, sync_fix(status)
    moved = ""
    if state.has_moved(prefix):
        moved = f"It was built for {state.prefix} and has been moved."
    found = [finding("environment-broken", m, fix) for m in (moved, status.lock_problem) if m]
    for name in (Path(file).name for file in status.damaged_files):
        message, afresh = f"{name} is missing or has been changed.", sync_fix(status, "--reinstall")
        found.append(finding("environment-broken", message, afresh, library=name))
    for name, locked, now in status.altered:
        message = f"{name} {f'is {now}' if now else 'was removed'}, and the lock has {locked}."
        found.append(finding("dependency-mismatch", message, fix, package=name))
    by_hand = {}
    if not status.lock_problem:
        lock = read_lock(status.project.lock_path(status.name)).platforms[state.platform]
        by_hand = find_changes(prefix, state, without(lock, state.left_out), exact=False).by_hand
    added = f"; installed by hand: {some_of(by_hand)}" if by_hand else ""
    report.row("Lock", ("differs" if found else "matches") + added)
    report.facts["installed_by_hand"] = by_hand
    report.facts["no_cuda"] = state.no_cuda
    if state.no_cuda:
        message = "NVIDIA's libraries were left out on this machine, so TensorFlow uses the CPU."
        install = Fix("To use a GPU, install them", Sync(("--cuda",), status.name))
        report.note(message, in_project(status, install))
    return found
