"""The programs beside TensorFlow that open NVIDIA's libraries and don't bring them."""

from dataclasses import dataclass
from pathlib import Path

from provisioner.catalog.programs import Needs, Program, programs
from provisioner.cuda.linkage import linkage_of
from provisioner.doctor.environment import PythonEnvironment
from provisioner.doctor.installed import binary_in
from provisioner.doctor.libraries import LibraryCheck
from provisioner.doctor.remedies import REPAIR, reinstall_fix
from provisioner.doctor.report import DoctorReport, ProgramSubject
from provisioner.problems import Details, Fix

_OWN_VENV = Fix("Make a venv, install it there, and give the venv's folder to repair's --python.")


@dataclass(frozen=True)
class InstalledProgram:
    row: Program
    environment: PythonEnvironment  # as it is once the program is imported
    folder: Path
    version: str
    needs: Needs

    @property
    def private(self) -> Path:
        return self.environment.private(self.row.name)

    def roots(self, *, private: bool = True, shared: bool = True) -> list[Path]:
        """Its own wheels first. On Windows PyTorch keeps NVIDIA's libraries in its own folder."""
        torch = self.environment.packages.get("torch")
        others = self.environment.library_roots("pip") + ([torch] if torch else [])
        own = sorted(self.private.glob("nvidia/*/")) if private else []
        return own + others if shared else own

    def check(self) -> LibraryCheck:
        environment = self.environment
        fix = _OWN_VENV if environment.shared_kind else REPAIR
        subject = ProgramSubject(environment, lambda _: fix, about=Details(program=self.row.name))
        opener = binary_in(self.folder, self.row.opener)
        return LibraryCheck(subject, self.needs, opener, self.roots())


def find_programs(environment: PythonEnvironment) -> list[InstalledProgram]:
    found = []
    for row in (row for row in programs().values() if row.opens):
        installed = environment.distributions.get(row.distributions[0])
        if not installed or not (folder := environment.packages.get(row.modules[0])):
            continue
        native = binary_in(folder, row.native)
        linked = linkage_of(native).needs if native else ()
        if needs := row.needs(installed.version, environment.platform, linked):
            seen = environment.as_seen_by(row.modules[0])
            found.append(InstalledProgram(row, seen, folder, installed.version, needs))
    return found


def check_program(program: InstalledProgram, report: DoctorReport) -> None:
    row, needs, libraries = program.row, program.needs, program.check()
    cudnn = f" and cuDNN {needs.cudnn}" if needs.cudnn else ""
    report.row("Program", f"{needs.who}, for CUDA {needs.cuda}{cudnn}")
    facts = {"version": program.version, "libraries": libraries.describe(report, "Program")}
    report.facts.setdefault("programs", {})[row.name] = facts
    findings = libraries.findings()
    if row.native and not binary_in(program.folder, row.native):
        message = f"{needs.who} has lost its GPU code, as it does when its CPU package is removed."
        fix = reinstall_fix(program.environment, row.distributions[0])
        findings.append(libraries.subject.fault("environment-broken", message, fix))
    if findings and program.environment.state:
        report.note(f"{needs.who} will use the CPU: a lock holds libraries for TensorFlow only.")
    else:
        report.add(*findings)
