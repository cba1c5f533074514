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
from provisioner.failure.needs import missing_part_of_clone, missing_resource
from provisioner.failure.rules.matching import explain_log
from provisioner.failure.symptoms import missing_module
from provisioner.failure.typos import name_meant
from provisioner.fix.environment import PYTHON, TENSORFLOW, USER, Environment, is_package
from provisioner.fix.missing_names import MissingName, missing_names_in, owner_of_name
from provisioner.fix.own_code import own_module_problem
from provisioner.fix.probes.package_search import PackageSearch
from provisioner.fix.probes.probe import NameProbe
from provisioner.fix.probes.runner import ProbeRunner
from provisioner.fix.progress import is_interface_error
from provisioner.fix.release_options import ReleaseOptions
from provisioner.fix.run import Run, is_about_versions, may_have_imported_tensorflow
from provisioner.fix.source import Statement
from provisioner.problems import Fix, Problem
from provisioner.system.host import Host

# The codes of `explain`'s findings whose cause lies outside every environment.
HOST_CAUSES = (
    "driver-mismatch", "driver-missing", "driver-not-initialised", "driver-too-old",
    "gpu-unsupported", "msvc-runtime", "out-of-memory", "path-too-long",
    "windows-native-unsupported",
)  # fmt: skip
_SYNTAX_ERRORS = ("SyntaxError", "IndentationError", "TabError")
_MOST_SUSPECTS = 4
_MOST_OWN_FRAMES = 6
# How much is searched, in characters.
_START_OF_MESSAGE = 1000
_START_OF_WARNING = 500
_END_OF_TRACEBACK = 3000
# Words of an error about a file whose content isn't what its reader expects.
_ABOUT_A_FILES_FORMAT = re.compile(
    r"signature|pickl|load key|magic|zip|gzip|pars(e|ing)|decod|identify|format|corrupt|DataLoss"
    r"|Expecting value|not in index|KeyError|convert string",
    re.I,
)
_WRONG_ARGUMENTS = re.compile(r"TypeError: [\w.]+\(\) (missing|takes|got) ")
_ABOUT_VERSIONS = re.compile(r"version|deprecat|removed|no longer|incompatib", re.I)
_POSSIBLE_PACKAGE_NAME = re.compile(r"[a-z_][\w-]+")


@dataclass(frozen=True)
class Diagnosis:
    """The facts about one failure that strategies read. Each is worked out when first needed.

    An owner is a distribution's name, or `USER`, `PYTHON` or `TENSORFLOW`.
    """

    failure: Failure
    run: Run  # in which it happened
    environment: Environment
    host: Host
    probes: ProbeRunner
    moved_by_us: tuple[str, ...] = ()  # the packages that earlier cures moved or removed

    @cached_property
    def statements(self) -> list[Statement]:
        """The last few of the user's statements in the traceback, the innermost first."""
        frames = self.failure.own_frames[-_MOST_OWN_FRAMES:]
        return [Statement.at(frame) for frame in reversed(frames)]

    @cached_property
    def releases(self) -> ReleaseOptions:
        """The other releases to move to, judged by the names that the user's failing files use."""
        names: set[str] = set()
        for statement in self.statements:
            names.update(statement.file_names, map(str, statement.file_imports))
        return ReleaseOptions(self.environment, self.host, names, self.failure.loaded)

    @cached_property
    def package_search(self) -> PackageSearch:
        """The search among versions that asks probes, and doesn't run the program."""
        return PackageSearch(self.probes, self.releases)

    @cached_property
    def missing_names(self) -> list[MissingName]:
        """The names that the failing code uses and that aren't there, where the owner is known."""
        found = missing_names_in(self.failure, self.environment)
        return [name for name in map(self.package_search.with_owner, found) if name.owner]

    @cached_property
    def intended_name(self) -> str:
        """The existing name for which one that the user's code lacks may be a typo, or ""."""
        for missing in self.missing_names:
            if missing.frame.is_own:
                existing = self.probes.baseline(missing.probe).names
                if found := name_meant(missing.word, existing):
                    return found
        return ""

    @cached_property
    def syntax_probe(self) -> NameProbe | None:
        """A probe that compiles the user's file, if the failure is that this Python can't.

        No package has a say in such a failure.
        """
        if self.failure.kind not in _SYNTAX_ERRORS or not self.failure.frames:
            return None
        last = self.failure.frames[-1]
        if not (last.is_own and last.file.endswith(".py")):
            return None
        probe = NameProbe("syntax", path=last.file)
        compiles = bool(self.probes.baseline(probe).score)
        return None if compiles else probe

    @property
    def pythons_that_cannot_read_it(self) -> list[str]:
        """The other Pythons that have been asked to compile the user's file, and couldn't."""
        return self.probes.pythons_failing(self.syntax_probe) if self.syntax_probe else []

    @cached_property
    def findings(self) -> list[Problem]:
        """The errors that `explain`'s rules see in the traceback. Earlier warnings don't count."""
        log = io.BytesIO(self.failure.text.encode(errors="replace"))
        return errors_in(explain_log(log))

    @cached_property
    def model_failure(self) -> ModelFailure:
        """What the project's model files say of the failure, if it came while one was loaded."""
        here = self.environment
        setup = Setup(here.release.minor, here.python_version, here.request.compat, here.installed)
        return ModelFailure(self.failure, here.root, setup)

    @cached_property
    def missing_input(self) -> Problem | None:
        """The problem, if a file, an argument or the network is missing, or a model is damaged."""
        return missing_input(self.failure) or self.model_failure.damaged_file

    @cached_property
    def need_for_a_person(self) -> Problem | None:
        """The problem, if the program lacks what only a person can supply.

        Examples are a display, a login, a permission and a Git LFS file.
        """
        if need := missing_resource(self.failure):
            return need
        is_about_names = is_interface_error(self.failure)
        if is_about_names and not missing_module(self.failure):
            return None

        possible_paths = []
        last_words = self.failure.text[-_END_OF_TRACEBACK:]
        if not is_about_names and _ABOUT_A_FILES_FORMAT.search(last_words):
            # A model's path is often set far from the statement that fails to load it.
            for statement in self.statements:
                possible_paths += statement.file_strings
        return missing_part_of_clone(self.failure, self.environment.root, possible_paths)

    @cached_property
    def absent_module(self) -> str:
        """The module that the user's code imports and neither Python nor a package has, or ""."""
        module = missing_module(self.failure)
        if not module or self.environment.innermost_owner(self.failure) not in ("", USER):
            return ""
        return "" if owner_of_name(module, self.environment) else module

    @cached_property
    def own_module_problem(self) -> Problem | None:
        """The problem, if the absent module should be one of the project's files or is misspelt."""
        return own_module_problem(self.absent_module, self.failure, self.environment)

    @cached_property
    def faults_of_the_host(self) -> list[Problem]:
        """The machine's faults that are certain, and that only a person can put right.

        Any SIGKILL is taken for a lack of memory.
        """
        if self.failure.kind == CRASH and "SIGKILL" in self.failure.message:
            message = "The system killed the program, as it does when memory runs out."
            fix = Fix("Use a smaller batch, or load less data at once.")
            return [Problem("out-of-memory", message, (fix,), "error")]
        return [each for each in self.findings if each.code in HOST_CAUSES and each.details.certain]

    @property
    def is_beyond_versions(self) -> bool:
        """Whether what the program needs is known, and no search among versions could supply it."""
        if self.missing_input or self.absent_module or self.faults_of_the_host:
            return True
        # An argument that never had an effect won't have one in another version either.
        return self.failure.kind == IGNORED_ARGUMENT and not is_about_versions(self.failure)

    @cached_property
    def involved_owners(self) -> list[str]:
        """The packages and other owners that have to do with the failure, the likeliest first."""
        if self.syntax_probe:
            return []
        chain = self.failure.chain
        messages = " ".join(each.message[:_START_OF_MESSAGE] for each in chain)
        ranked = self._owners_named_in(messages)
        for each in chain:
            ranked += self.environment.owners(each)
        ranked += self._owners_of_values
        ranked += self._owners_of_origins
        ranked += self._owners_named_in_warnings
        return list(dict.fromkeys(owner for owner in ranked if owner))

    @cached_property
    def suspects(self) -> list[str]:
        """The few packages whose other versions are worth trying, the likeliest first.

        They are the involved ones, and then those that earlier cures moved. TensorFlow and what
        moves with it are never among them.
        """
        candidates = list(self.involved_owners)
        candidates += [name for name in self.moved_by_us if self._is_loaded(name)]
        movable = filter(self.environment.has_other_versions, dict.fromkeys(candidates))
        return list(movable)[:_MOST_SUSPECTS]

    @cached_property
    def involves_tensorflow(self) -> bool:
        """Whether TensorFlow, Keras or a package that builds on them has a part in the failure.

        An error inside pandas does if the data came from a model, whose keys or types may differ
        by release.
        """
        if self.syntax_probe:
            return False
        owners = self._directly_involved_owners
        if may_have_imported_tensorflow(self.failure):
            packages = filter(is_package, owners)
            if any(self.environment.builds_on_tensorflow(package) for package in packages):
                return True
            if self._is_in_code_for_tensorflow:
                return True
        return any(self.environment.is_tensorflows(owner) for owner in owners)

    @property
    def _directly_involved_owners(self) -> list[str]:
        """The owners in the traceback, in the message, and behind the statement's calls or values.

        Where the values came from doesn't count if a package's own code lacks a name or argument.
        """
        in_frames = self.environment.owners(self.failure)
        owners = in_frames + self._owners_named_in(self.failure.message[:_START_OF_MESSAGE])
        if self._owners_refusing_arguments:
            return owners + self._owners_refusing_arguments
        owners += self._owners_of_values
        if not (any(map(is_package, in_frames)) and is_interface_error(self.failure)):
            owners += self._owners_of_origins
        return owners

    @cached_property
    def _owners_refusing_arguments(self) -> list[str]:
        """The owners of what the user's statement calls, if a call doesn't fit its signature.

        No value has a part in such an error. The list is empty if one of the calls is to an
        object's method or to the user's own code, since either may be inherited from Keras.
        """
        frames = self.failure.frames
        if not (frames and frames[-1].is_own and _WRONG_ARGUMENTS.match(self.failure.headline)):
            return []
        owners = [owner_of_name(call.path, self.environment) for call in self.statements[0].calls]
        return [] if "" in owners or USER in owners else owners

    @property
    def _is_in_code_for_tensorflow(self) -> bool:
        """Whether a file that the error passed through imports TensorFlow or Keras.

        Only the packages' files count that lie deeper in the traceback than the user's code.
        """
        for frame in takewhile(lambda frame: not frame.is_own, reversed(self.failure.frames)):
            imports = Statement.at(frame).file_imports
            if any(each.module.partition(".")[0] in ("tensorflow", "keras") for each in imports):
                return True
        return False

    @property
    def involves_python(self) -> bool:
        """Whether the standard library raised the error, or the user's statement uses it."""
        used = self.statements[0].names if self.statements else []
        if any(name.partition(".")[0] in sys.stdlib_module_names for name in used):
            return True
        return self.environment.innermost_owner(self.failure) == PYTHON

    @cached_property
    def loaded_packages(self) -> list[str]:
        """The packages that the program had imported, since only these can be at fault.

        All count where the imports weren't recorded, as for a crash or an ignored argument. None
        counts for the user's own syntax error.
        """
        if self.syntax_probe:
            return []
        if not self.failure.loaded:
            return list(self.environment.installed)
        return self.environment.packages_with(self.failure.loaded)

    def _is_loaded(self, owner: str) -> bool:
        """Whether the program had imported this package. TensorFlow always counts."""
        return owner == TENSORFLOW or owner in self.loaded_packages

    def _owners_named_in(self, text: str) -> list[str]:
        """Return the installed packages that the text names, by their own name or a module's.

        Common words are packages too. So only those count that the program had imported, unless the
        failure is that of an import. A module of TensorFlow's gives `TENSORFLOW`.
        """
        is_import_error = "Import" in self.failure.kind or "Module" in self.failure.kind
        found = []
        for word in dict.fromkeys(_POSSIBLE_PACKAGE_NAME.findall(text.lower())):
            owner = self.environment.owner_of_module(word)
            if not owner and canonical(word) in self.environment.installed:
                owner = canonical(word)
            if owner and (self._is_loaded(owner) or is_import_error):
                found.append(owner)
        return found

    @property
    def _owners_named_in_warnings(self) -> list[str]:
        """The imported packages, other than TensorFlow's, that a warning about versions names."""
        warnings = filter(_ABOUT_VERSIONS.search, self.run.warnings)
        text = " ".join(warning[:_START_OF_WARNING] for warning in warnings)
        return [
            owner
            for owner in self._owners_named_in(text)
            if self._is_loaded(owner) and not self.environment.is_tensorflows(owner)
        ]

    @cached_property
    def _owners_of_values(self) -> list[str]:
        """The packages that define the classes of the values in the user's failing statement."""
        if not self.statements:
            return []
        modules: list[str] = []
        for variable in sorted(self.statements[0].identifiers):
            modules += self.failure.values.get(variable, ())
        owners = map(self.environment.owner_of_module, dict.fromkeys(modules))
        return [owner for owner in owners if owner]

    @cached_property
    def _owners_of_origins(self) -> list[str]:
        """The packages that gave the user's failing statements their values; "" for an unknown."""
        names = (name for statement in self.statements for name in statement.origins)
        # Two parts are enough to tell a package inside a namespace, such as google.protobuf.
        modules = dict.fromkeys(".".join(name.split(".")[:2]) for name in names)
        owners = (owner_of_name(module, self.environment) for module in modules)
        return [owner for owner in owners if owner != PYTHON]


def moved_to_prefix(failure: Failure, old: str, new: str) -> Failure:
    """Return the failure as if it had happened in `new`, a copy of the environment in `old`.

    Only the files of its frames, and of its causes' frames, change. Its message and text stay.
    """
    frames = tuple(frame._replace(file=frame.file.replace(old, new)) for frame in failure.frames)
    cause = moved_to_prefix(failure.cause, old, new) if failure.cause else None
    return replace(failure, frames=frames, cause=cause)
