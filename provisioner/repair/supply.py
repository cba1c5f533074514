"""Where a repaired environment's NVIDIA libraries come from."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from provisioner.catalog import stacks
from provisioner.catalog.components import companions, component_of, components, needed_by_cudnn
from provisioner.catalog.programs import needs_of, wheels_for
from provisioner.catalog.releases import Release, version_key
from provisioner.cuda.binaries import architecture_of
from provisioner.cuda.check import ptxas_version
from provisioner.cuda.toolkit import (
    Toolkit,
    check_cuda_dirs,
    files_matching,
    find_toolkit,
    user_roots,
)
from provisioner.cuda.verdict import Verdict, stack_seen, verdict_on
from provisioner.doctor.environment import PythonEnvironment
from provisioner.doctor.installed import TENSORFLOWS
from provisioner.doctor.programs import InstalledProgram
from provisioner.doctor.tools import lowest_ptxas, needs_tools
from provisioner.errors import ProvisionError
from provisioner.locking.model import Package
from provisioner.planning import compatibility
from provisioner.planning.plan import make_plan
from provisioner.problems import Fix, Retry
from provisioner.project.request import Request
from provisioner.python_env.distributions import is_intact
from provisioner.python_env.metadata import admits
from provisioner.system.host import Host, glibc_version


@dataclass(frozen=True)
class Supply:
    source: str  # pip, conda or system
    cuda_dirs: list[Path] = field(default_factory=list)
    wheels: dict[str, str] = field(default_factory=dict)  # versions by name, for site-packages
    private_wheels: dict[str, str] = field(default_factory=dict)
    conda: list[Package] = field(default_factory=list)  # for the private folder
    afresh: bool = False  # nothing that an earlier repair brought is used

    def toolkit(self, environment: PythonEnvironment, release: Release) -> Toolkit:
        roots = environment.library_roots(self.source)
        roots.sort(key=lambda root: root.name != "cuda_nvcc")  # its ptxas is the one we know
        roots = user_roots(self.cuda_dirs) + roots
        return find_toolkit(needs_of(release, environment.platform, self.source), roots)


@dataclass(frozen=True)
class Supplier:
    environment: PythonEnvironment
    release: Release
    channels: tuple[str, ...]

    def from_folders(self, folders: list[Path]) -> Supply:
        toolkit = check_cuda_dirs(self.release, self.environment.platform, folders)
        verdict = self._verdict(toolkit)
        for problem in verdict.problems:
            if problem.code == "cudnn-mismatch":
                fix = Fix("Use NVIDIA's packages instead", Retry(without=("--cuda-dir",)))
                fixes = [] if stacks.needs_channel(self.release) else [fix]
                raise ProvisionError(
                    problem.code, problem.message, *fixes, "Give another --cuda-dir."
                )
        conda = self._solve("system", self._lacking_later(toolkit, verdict))
        return self._with_tools(Supply("system", folders, conda=conda), toolkit)

    def from_what_is_there(self, source: str, folders: list[Path]) -> Supply | None:
        """Libraries that are in the environment or in `folders`, and only need to be found."""
        for candidate in [source] if source else stacks.sources(self.release):
            supply = Supply(candidate, folders)
            toolkit = supply.toolkit(self.environment, self.release)
            if not toolkit.missing and self._works(toolkit, candidate):
                return self._with_tools(supply, toolkit)
        return None

    def from_registry(self, source: str) -> Supply:
        source, platform = source or self._best_source(), self.environment.platform
        if stacks.needs_channel(self.release) and not self.channels:
            anaconda = Retry(("--channel", "anaconda"))
            fix = Fix("Take it from Anaconda's channel", anaconda, "you accept its terms")
            raise ProvisionError(
                "source-unavailable",
                f"TensorFlow {self.release.minor} needs CUDA {self.release.cuda}, and neither "
                "conda-forge nor PyPI has it.",
                *([fix] if stacks.anaconda_serves(self.release, platform) else []),
                "Install it and its cuDNN from NVIDIA, and name each folder with --cuda-dir.",
            )
        stack = stacks.stack_for(self.release, platform, source)
        later = needed_by_cudnn(platform, self.release.cudnn_range(platform))
        conda = self._solve(source, stack.conda and stack.conda + [row.conda[0] for row in later])
        return self._with_wheels(Supply(source, conda=conda, afresh=True), stack.pip)

    def _best_source(self) -> str:
        """Wheels are smaller, and are what pip's users know. A channel is given to be used."""
        first = "conda" if self.channels else "pip"
        usual = sorted(stacks.sources(self.release), key=lambda source: source != first)
        cards = Host(self.environment.platform, self.environment.host.gpus)
        return compatibility.best_source(cards, self.release, cards.platform, usual)

    def _solve(self, source: str, specs: list[str]) -> list[Package]:
        from provisioner.locking.conda_side import CondaSolver

        if not specs:
            return []
        platform = self.environment.platform
        request = Request(self.release.minor, "", {platform: source}, (platform,))
        plan = make_plan(replace(request, channels=self.channels), Host(platform))
        target = replace(plan.targets[platform], conda_specs=specs)
        return CondaSolver(plan, target, Path.cwd(), {}, offline=False).solve(glibc_version(), [])

    def _with_tools(self, supply: Supply, toolkit: Toolkit) -> Supply:
        if not needs_tools(self.release):
            return supply
        lowest = lowest_ptxas(self.release, self.environment.host)
        if toolkit.libdevice and version_key(ptxas_version(toolkit.ptxas)) >= version_key(lowest):
            return supply
        wheels = stacks.stack_for(self.release, self.environment.platform, "pip").pip
        ptxas = components()["ptxas"]
        return self._with_wheels(supply, [p for p in wheels if ptxas.is_in(Requirement(p).name)])

    def _with_wheels(self, supply: Supply, pins: list[str]) -> Supply:
        versions = {Requirement(pin).name: pin.partition("==")[2] for pin in pins}
        if self._would_disturb_others(versions):
            return replace(supply, private_wheels=versions)
        own = filter(self.environment.owns, self.environment.distributions.values())
        same = (found for found in own if found.version == versions.get(found.name))
        there = {found.name for found in same if is_intact(found, float("inf"))}
        return replace(supply, wheels={n: v for n, v in versions.items() if n not in there})

    def _would_disturb_others(self, versions: dict[str, str]) -> bool:
        """PyTorch pins its own NVIDIA wheels, and those of two CUDA series share file names."""
        found = self.environment.distributions
        rows = [row for row in components().values() if any(map(row.is_in, versions))]
        if any(row.is_in(name) for row in rows for name in found.keys() - versions.keys()):
            return True
        return any(
            wanted.name in versions and not admits(wanted, versions[wanted.name])
            for name in found
            if name not in versions and name not in TENSORFLOWS
            for wanted in self.environment.requirements_of(name)
        )

    def _verdict(self, toolkit: Toolkit) -> Verdict:
        needs = needs_of(self.release, self.environment.platform)
        return verdict_on(toolkit, needs, self.environment.python)

    def _works(self, toolkit: Toolkit, source: str) -> bool:
        verdict = self._verdict(toolkit)
        if verdict.problems or not verdict.cudnn.version or self._lacking_later(toolkit, verdict):
            return False
        usual = stacks.stack_for(self.release, self.environment.platform, source)
        return self.serves_the_cards(stack_seen(usual, verdict.loaded))

    def serves_the_cards(self, stack: stacks.Stack) -> bool:
        """False only if another source's libraries would run a card, and these run none."""
        platform, gpus = self.environment.platform, self.environment.host.gpus
        build = self.release.cuda_builds[platform]
        works = any(not compatibility.card_problem(gpu, self.release, build, stack) for gpu in gpus)
        cards = Host(platform, gpus)
        return works or not (gpus and compatibility.working_sources(cards, self.release, platform))

    def _lacking_later(self, toolkit: Toolkit, verdict: Verdict) -> list[str]:
        """The conda packages of what cuDNN will open, and the toolkit has no usable copy of."""
        platform, files = self.environment.platform, toolkit.libraries
        usable = [name for name, path in files.items() if architecture_of(path) == "x86-64"]
        return [row.conda[0] for row in verdict.opened_later if row.file(platform) not in usable]


class ProgramSupply(NamedTuple):
    program: InstalledProgram
    wheels: dict[str, str]  # versions by name, in place of all that its private folder holds
    is_needed: bool  # False where it works already, and the hook only has to keep its libraries

    def toolkit(self) -> Toolkit:
        return find_toolkit(self.program.needs, self.program.roots())


def supply_program(program: InstalledProgram, *, share: bool) -> ProgramSupply:
    """What the environment has is used, since a process holds only one library of a name.

    Without `share` those copies are about to change, so the program gets a whole set of its own.
    """
    needs, wanted = program.needs, wheels_for(program.needs)
    own = find_toolkit(needs, program.roots(shared=share))
    if not own.missing and not verdict_on(own, needs, program.environment.python).problems:
        return ProgramSupply(program, {}, is_needed=bool(program.check().findings()))
    # cuDNN opens the companions. Whatever is there but doesn't work is replaced as a whole.
    files = [*needs.calls, *(companions(needs.platform, needs.cuda) if needs.cudnn else ())]
    shared: list[Path] = program.roots(private=False) if share and own.missing else []
    absent = [name for name in files if not files_matching(shared, name, needs.cuda)]
    rows = [component_of(name.replace("*", "")) for name in absent]
    wheels = {name: v for name, v in wanted.items() if any(row.is_in(name) for row in rows)}
    return ProgramSupply(program, wheels, is_needed=True)
