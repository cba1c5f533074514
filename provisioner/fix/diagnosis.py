"""What is known of one failure before anything is tried: whom it involves, and what it lacks."""

import io
import re
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from provisioner.catalog.names import canonical
from provisioner.failure.causes import missing_input
from provisioner.failure.failure import CRASH, IGNORED_ARGUMENT, Failure
from provisioner.failure.findings import errors_in
from provisioner.failure.models import ModelFailure, Setup
from provisioner.failure.needs import missing_part_of_clone, outside_need
from provisioner.failure.rules.matching import explain_log
from provisioner.failure.symptoms import missing_module
from provisioner.failure.typos import name_meant
from provisioner.fix.environment import PYTHON, TENSORFLOW, USER, Environment, is_package
from provisioner.fix.missing_names import MissingName, missing_names_in, owner_of_name
from provisioner.fix.own_code import lost_module
from provisioner.fix.probes.package_search import PackageSearch
from provisioner.fix.probes.probe import NameProbe
from provisioner.fix.probes.runner import ProbeRunner
from provisioner.fix.progress import is_of_an_interface
from provisioner.fix.release_options import ReleaseOptions
from provisioner.fix.run import Run, is_about_versions
from provisioner.fix.source import Statement
from provisioner.problems import Fix, Problem
from provisioner.system.host import Host

# The rules' causes that lie outside every environment.
OF_THE_HOST = (
    "driver-mismatch", "driver-missing", "driver-not-initialised", "driver-too-old",
    "gpu-unsupported", "msvc-runtime", "out-of-memory", "path-too-long",
    "windows-native-unsupported",
)  # fmt: skip
_OF_SYNTAX = ("SyntaxError", "IndentationError", "TabError")
_MOST_SUSPECTS = 4
_MOST_OWN_FRAMES = 6
_OF_A_FILES_FORMAT = re.compile(
    r"signature|pickl|load key|magic|zip|gzip|pars(e|ing)|decod|identify|format|corrupt|DataLoss"
    r"|Expecting value|not in index|KeyError|convert string",
    re.I,
)
_OF_A_SIGNATURE = re.compile(r"TypeError: [\w.]+\(\) (missing|takes|got) ")
_OF_VERSIONS = re.compile(r"version|deprecat|removed|no longer|incompatib", re.I)


@dataclass(frozen=True)
class Diagnosis:
    failure: Failure
    run: Run
    environment: Environment
    host: Host
    probes: ProbeRunner
    moved_by_us: tuple[str, ...] = ()  # packages

    @cached_property
    def statements(self) -> list[Statement]:
        """The user's, the innermost first."""
        return list(map(Statement.at, self.failure.own_frames[::-1][:_MOST_OWN_FRAMES]))

    @cached_property
    def releases(self) -> ReleaseOptions:
        used = ((*each.file_names, *map(str, each.file_imports)) for each in self.statements)
        names = {name for names in used for name in names}
        return ReleaseOptions(self.environment, self.host, names, self.failure.loaded)

    @cached_property
    def package_search(self) -> PackageSearch:
        return PackageSearch(self.probes, self.releases)

    @cached_property
    def missing_names(self) -> list[MissingName]:
        found = missing_names_in(self.failure, self.environment)
        return [each for each in map(self.package_search.attributed, found) if each.owner]

    @cached_property
    def meant(self) -> str:
        """A name that is there, for which the one that the user's code lacks may be a slip."""
        own = (each for each in self.missing_names if each.frame.is_own)
        found = (name_meant(each.word, self.probes.baseline(each.probe).names) for each in own)
        return next(filter(None, found), "")

    @cached_property
    def own_syntax(self) -> NameProbe | None:
        """A probe that compiles the user's file, if Python couldn't. No package has a say in it."""
        last = self.failure.frames[-1] if self.failure.frames else None
        if self.failure.kind in _OF_SYNTAX and last and last.is_own and last.file.endswith(".py"):
            probe = NameProbe("syntax", path=last.file)
            return None if self.probes.baseline(probe).score else probe
        return None

    @property
    def pythons_that_cannot_read_it(self) -> list[str]:
        return self.probes.pythons_failing(self.own_syntax) if self.own_syntax else []

    @cached_property
    def findings(self) -> list[Problem]:
        """What the rules see in the error itself. Warnings before it don't count."""
        return errors_in(explain_log(io.BytesIO(self.failure.text.encode(errors="replace"))))

    @cached_property
    def loading(self) -> ModelFailure:
        here = self.environment
        setup = Setup(here.release.minor, here.python_version, here.request.compat, here.installed)
        return ModelFailure(self.failure, here.root, setup)

    @cached_property
    def missing_input(self) -> Problem | None:
        """A file, an argument or the network."""
        return missing_input(self.failure) or self.loading.damaged_file

    @cached_property
    def need(self) -> Problem | None:
        """What it lacks that is no package, and that takes a person to supply."""
        if need := outside_need(self.failure):
            return need
        is_about_names = is_of_an_interface(self.failure)
        if is_about_names and not missing_module(self.failure):
            return None
        # A model's path is often set far from the statement that fails to load it.
        may_be_a_file = not is_about_names and _OF_A_FILES_FORMAT.search(self.failure.text[-3000:])
        files = self.statements if may_be_a_file else []
        strings = [text for each in files for text in each.file_strings]
        return missing_part_of_clone(self.failure, self.environment.root, strings)

    @cached_property
    def absent_module(self) -> str:
        """One that the user's code imports, and that neither Python nor any package here has."""
        module = missing_module(self.failure)
        is_own = self.environment.owners(self.failure)[:1] in ([], [USER])
        return module if is_own and module and not owner_of_name(module, self.environment) else ""

    @cached_property
    def lost_module(self) -> Problem | None:
        """Why that module is the project's own affair, if it is."""
        return lost_module(self.absent_module, self.failure, self.environment)

    @cached_property
    def faults_of_the_host(self) -> list[Problem]:
        """Those that are certain, and that only a person can put right."""
        if self.failure.kind == CRASH and "SIGKILL" in self.failure.message:
            message = "The system killed the program, as it does when memory runs out."
            fix = Fix("Use a smaller batch, or load less data at once.")
            return [Problem("out-of-memory", message, (fix,), "error")]
        return [each for each in self.findings if each.code in OF_THE_HOST and each.details.certain]

    @property
    def is_beyond_versions(self) -> bool:
        """Whether what it needs is known, and is nothing that a search could supply."""
        is_misused = self.failure.kind == IGNORED_ARGUMENT and not is_about_versions(self.failure)
        return bool(
            self.missing_input or self.absent_module or self.faults_of_the_host or is_misused
        )

    @cached_property
    def involved(self) -> list[str]:
        """The owners that have to do with it, the likeliest to be at fault first."""
        if self.own_syntax:
            return []
        owners = self.environment.owners
        in_frames = [owner for each in self.failure.chain for owner in owners(each)]
        said = " ".join(each.message[:1000] for each in self.failure.chain)
        warned = " ".join(each[:500] for each in self.run.warnings if _OF_VERSIONS.search(each))
        named_in_warnings = [o for o in self._named_in(warned) if self._is_loaded(o)]
        ranked = [*self._named_in(said), *in_frames, *self._of_values, *self._of_origins]
        ranked += [o for o in named_in_warnings if not self.environment.is_tensorflows(o)]
        return list(dict.fromkeys(filter(None, ranked)))

    @cached_property
    def suspects(self) -> list[str]:
        """The packages whose other versions are worth trying."""
        moved = (name for name in self.moved_by_us if self._is_loaded(name))
        found = dict.fromkeys([*self.involved, *moved])
        return list(filter(self.environment.has_other_versions, found))[:_MOST_SUSPECTS]

    @cached_property
    def involves_tensorflow(self) -> bool:
        """An error inside pandas doesn't, even if its data once came from a model."""
        if self.own_syntax:
            return False
        environment, owners = self.environment, self.environment.owners(self.failure)
        direct = [*owners, *self._named_in(self.failure.message[:1000])]
        direct += self._refusing_arguments or self._of_values
        if not (self._refusing_arguments or any(map(is_package, owners))):
            direct += self._of_origins
        is_loaded = not self.failure.loaded or "tensorflow" in self.failure.loaded
        builds_on_it = is_loaded and any(
            map(environment.builds_on_tensorflow, filter(is_package, direct))
        )
        return (
            builds_on_it
            or (is_loaded and self._is_in_code_for_tensorflow)
            or any(map(environment.is_tensorflows, direct))
        )

    @cached_property
    def _refusing_arguments(self) -> list[str]:
        """The owners of what the user's statement calls, if a call doesn't fit its signature.

        No value has a part in that. It is empty if one of them is an object's method or the user's
        own, since either may be inherited from Keras.
        """
        is_in_own_line = any(frame.is_own for frame in self.failure.frames[-1:])
        if not (is_in_own_line and _OF_A_SIGNATURE.match(self.failure.headline)):
            return []
        owners = [owner_of_name(call.path, self.environment) for call in self.statements[0].calls]
        return owners if {"", USER}.isdisjoint(owners) else []

    @property
    def _is_in_code_for_tensorflow(self) -> bool:
        """Whether a package's file that it passed through imports TensorFlow or Keras."""
        inner = takewhile(lambda frame: not frame.is_own, reversed(self.failure.frames))
        imports = (each for frame in inner for each in Statement.at(frame).file_imports)
        return any(each.module.partition(".")[0] in ("tensorflow", "keras") for each in imports)

    @property
    def involves_python(self) -> bool:
        """Whether the standard library raised it, or the statement uses that."""
        used = self.statements[0].names if self.statements else []
        is_used = any(name.partition(".")[0] in sys.stdlib_module_names for name in used)
        return is_used or self.environment.owners(self.failure)[:1] == [PYTHON]

    @cached_property
    def loaded_packages(self) -> list[str]:
        """Only these can have a part in it. All count where no Python recorded the failure."""
        if self.own_syntax:
            return []
        if not self.failure.loaded:
            return list(self.environment.installed)
        return self.environment.packages_with(self.failure.loaded)

    def _is_loaded(self, owner: str) -> bool:
        return owner == TENSORFLOW or owner in self.loaded_packages

    def _named_in(self, text: str) -> list[str]:
        """Common words are packages too, so only those count that the program had imported."""
        found = []
        for word in dict.fromkeys(re.findall(r"[a-z_][\w-]+", text.lower())):
            owner = self.environment.owner_of_module(word)
            owner = owner or (
                canonical(word) if canonical(word) in self.environment.installed else ""
            )
            if owner and (
                self._is_loaded(owner)
                or "Import" in self.failure.kind
                or "Module" in self.failure.kind
            ):
                found.append(owner)
        return found

    @cached_property
    def _of_values(self) -> list[str]:
        """The packages that define the classes of what the failing statement works on."""
        words = self.statements[0].words if self.statements else set()
        tops = (top for word in sorted(words) for top in self.failure.values.get(word, ()))
        return list(filter(None, map(self.environment.owner_of_module, dict.fromkeys(tops))))

    @cached_property
    def _of_origins(self) -> list[str]:
        """The packages that gave the failing statements their values."""
        names = (name for each in self.statements for name in each.origins)
        tops = dict.fromkeys(".".join(name.split(".")[:2]) for name in names)
        return [owner for top in tops if (owner := owner_of_name(top, self.environment)) != PYTHON]


def in_prefix(failure: Failure, old: str, new: str) -> Failure:
    """As if it had happened in a copy of its environment."""
    frames = tuple(frame._replace(file=frame.file.replace(old, new)) for frame in failure.frames)
    return replace(
        failure, frames=frames, cause=failure.cause and in_prefix(failure.cause, old, new)
    )
