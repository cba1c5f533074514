"""An error while a model is loaded, and what the project's model files say of it."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from provisioner.catalog.releases import releases
from provisioner.errors import ProvisionError
from provisioner.failure.failure import Failure
from provisioner.importers.code.source_tree import find_sources
from provisioner.importers.formats.models.finding import Found, read_models
from provisioner.importers.infer.model_converting import converting
from provisioner.importers.infer.model_evidence import add_on_for, keras_for, moving_to, name_of
from provisioner.importers.infer.model_loading import loading
from provisioner.importers.infer.model_needs import ModelNeeds, needs_of
from provisioner.importers.project_models import as_named
from provisioner.problems import Command, Details, Edit, Fix, Problem, adding
from provisioner.project.edits import joined
from provisioner.python_env.distributions import Distribution
from provisioner.system.files import read_text

_LOADER = re.compile(
    r"\b(load_model|load_weights|model_from_json|import_meta_graph|import_graph_def|func_load"
    r"|saved_model\.(loader\.)?load|load_partial|load_internal|ParseFromString)\b"
)
_OF_A_MODEL = re.compile(
    r"bad marshal data|EOF read where|unknown opcode|Op type not registered|No op named"
    r"|NodeDef mentions attr|Unknown (layer|activation)|Keyword argument not understood"
    r"|Unrecognized keyword arguments|Could not (locate|deserialize) class"
)
_NOT_THE_VERSION = re.compile(r"No such file|No file or dir|does not exist|[Ff]ile not found")
_MOST_MODELS = 2


class Setup(NamedTuple):
    """The environment in which it failed."""

    minor: str
    python: str
    compat: str
    installed: Mapping[str, Distribution]


class ModelFailure:
    def __init__(self, failure: Failure, root: Path, setup: Setup | None) -> None:
        self.failure, self.root, self.setup = failure, root, setup
        self._said = " ".join(each.message[:2000] for each in failure.chain)

    @cached_property
    def _found(self) -> Found:
        """The models that the error or the failing code names; if none, all that there are."""
        frames = [frame for each in self.failure.chain for frame in each.frames]
        is_loading = any(_LOADER.search(f"{frame.function} {frame.code}") for frame in frames)
        if not (is_loading or _OF_A_MODEL.search(self._said)) or _NOT_THE_VERSION.search(
            self._said
        ):
            return Found([], [])
        files = find_sources(self.root).maybe_models
        own = " ".join(map(self._own_text, dict.fromkeys(frame.file for frame in frames)))
        for text in (self.failure.text, own):
            if (found := read_models(f for f in files if as_named(f) in text)) != ([], []):
                return found
        return read_models(files)._replace(damaged=[])

    def _own_text(self, file: str) -> str:
        with suppress(ProvisionError, OSError, ValueError):
            path = Path(file).resolve()
            is_own = path.is_relative_to(self.root.resolve()) and "site-packages" not in path.parts
            return read_text(path) if is_own and path.is_file() else ""
        return ""

    @cached_property
    def models(self) -> list[ModelNeeds]:
        """Those that the environment is known not to support come first."""
        found = map(needs_of, self._found.models)
        return sorted(found, key=lambda needs: not self._least_change(needs).set)[:_MOST_MODELS]

    @cached_property
    def damaged_file(self) -> Problem | None:
        """A model that is cut off, or that is only a pointer to one."""
        details = Details(evidence=self.failure.headline)
        return next((each.problem._replace(details=details) for each in self._found.damaged), None)

    @cached_property
    def beyond_any_environment(self) -> Problem | None:
        """A damaged file, or what only the program can supply."""
        if self.damaged_file:
            return self.damaged_file
        details = Details(evidence=self.failure.headline)
        for needs in self.models:
            if advice := self._left_to_the_program(needs):
                return Problem("own-error", advice[0], (Fix(advice[1]),), "error", details)
        return None

    def _left_to_the_program(self, needs: ModelNeeds) -> tuple[str, str] | None:
        how, name = loading(needs, "", needs.best(), "", standalone=False), name_of(needs)
        words = set(re.findall(r"\w+(?:>\w+)?", self._said))
        for each in words.intersection([*how.custom_objects, *how.for_training]):
            fix = "Give its definition to the loader, in custom_objects."
            return f"{name} uses {each}, which its author's code defines.", fix
        for each in words.intersection(how.custom_ops):
            fix = "Build its author's library, and load that first with tf.load_op_library."
            return f"{name} uses the op {each}, which no release of TensorFlow has.", fix
        for package, each in needs.add_ons.items():
            if each in words and self.setup and package in self.setup.installed:
                line = loading(needs, name, self.setup.minor, self.setup.compat, standalone=False)
                return f"{name} has {each}, from {package}.", f"Load it so: {line.line}"
        if needs.model.pythons and not needs.pythons and _OF_A_MODEL.search(self._said):
            fix = "Build the model with its author's code, and load only the weights into it."
            return f"{name} holds bytecode for Python {min(needs.model.pythons)}.", fix
        return None

    def edits(
        self, to_release: Callable[[str, set[str]], Iterator[Edit]]
    ) -> Iterator[tuple[Edit, bool]]:
        """Each change, and whether it is a guess. `to_release` gives the ways to have a release."""
        assert self.setup
        for needs in self.models:
            least, best = self._least_change(needs), needs.best()
            is_guess = not (least.set or _OF_A_MODEL.search(self._said))
            if "tensorflow" not in least.set:
                yield self._completed(needs, least), is_guess
            if best != self.setup.minor:
                for move in to_release(best, needs.requirements):
                    minor = move.set.get("tensorflow", self.setup.minor)
                    if not needs.unmet(minor, move.set.get("compat", needs.compat)):
                        yield self._completed(needs, move), is_guess

    def finding(self, is_supported: Callable[[str], bool]) -> Problem | None:
        """For a log, where nothing can be tried. `is_supported` judges a release by the GPU."""
        if self.beyond_any_environment or not self.models:
            return self.beyond_any_environment
        needs, setup = self.models[0], self.setup
        best, edit = needs.best(), self._completed(needs, self._least_change(needs))
        if not (edit.set or edit.add):
            is_its_own = setup and setup.minor in (*needs.writers, best)
            if is_its_own or not _OF_A_MODEL.search(self._said):
                return None
            edit = self._completed(needs, Edit({"tensorflow": best}))
        fix = Fix("Change the environment to support it", edit)
        if not setup or ("tensorflow" in edit.set and not is_supported(best)):
            python = ("--python", needs.pythons[0]) if len(needs.pythons) == 1 else ()
            create = Command("create", ("--from", ".", "--tf", best, *python))
            fix = Fix("Make an environment that supports it", create)
        facts = [needs.evidence[0], *(f"has {n!a}, from {p}" for p, n in needs.add_ons.items())]
        if needs.pythons:
            facts.append(f"holds bytecode for Python {' or '.join(needs.pythons)}")
        message = f"{name_of(needs)} {', and '.join(facts)}."
        details = Details(tensorflow=(best,), evidence=self.failure.headline)
        return Problem("dependency-mismatch", message, (fix, *converting(needs)), "error", details)

    def holding_back(self) -> list[Problem]:
        """For when the cure is, or would be, an earlier TensorFlow or Keras."""
        return [
            Problem("model-holds-back", f"{name_of(needs)} holds this project back.", fixes)
            for needs in self.models[:1]
            if (fixes := converting(needs))
        ]

    def _least_change(self, needs: ModelNeeds) -> Edit:
        return moving_to(needs, *self.setup[:3]) if self.setup else Edit()

    def _completed(self, needs: ModelNeeds, move: Edit) -> Edit:
        """With the Python, Keras and add-ons that the model needs once the move is made."""
        if not (setup := self.setup):
            return move
        changes = dict(move.set)
        minor = changes.get("tensorflow", setup.minor)
        if minor != setup.minor and "compat" not in changes and needs.compat != setup.compat:
            changes["compat"] = needs.compat
        fitting = [each for each in releases()[minor].pythons if each in needs.pythons]
        if fitting and setup.python not in fitting:
            changes["python"] = fitting[-1]
        keras = keras_for(needs, minor, changes.get("compat", setup.compat))
        wanted = [keras, *(add_on_for(package, minor) for package in needs.add_ons)]
        lacking = [text for text in wanted if text and (minor != setup.minor or self._lacks(text))]
        return joined(move._replace(set=changes), adding(*lacking) if lacking else Edit())

    def _lacks(self, text: str) -> bool:
        need = Requirement(text)
        held = self.setup and self.setup.installed.get(need.name)
        return not (held and need.specifier.contains(held.version, prereleases=True))
