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
from provisioner.failure.causes import lacks_a_file
from provisioner.failure.failure import Failure
from provisioner.importers.code.source_tree import find_sources
from provisioner.importers.formats.models.finding import FoundModels, read_models
from provisioner.importers.infer.model_converting import conversion_fixes
from provisioner.importers.infer.model_evidence import add_on_for, edit_to_load, keras_for, name_of
from provisioner.importers.infer.model_loading import how_to_load
from provisioner.importers.infer.model_needs import ModelNeeds, needs_of_model
from provisioner.importers.project_models import as_named
from provisioner.problems import Command, Details, Edit, Fix, Problem, adding
from provisioner.project.edits import joined
from provisioner.python_env.distributions import Distribution
from provisioner.system.files import read_text

# The functions that load a model.
_LOADER = re.compile(
    r"\b(load_model|load_weights|model_from_json|import_meta_graph|import_graph_def|func_load"
    r"|saved_model\.(loader\.)?load|load_partial|load_internal|ParseFromString)\b"
)
# The messages that only the content of a model's file can cause.
_ABOUT_A_MODEL = re.compile(
    r"bad marshal data|EOF read where|unknown opcode|Op type not registered|No op named"
    r"|NodeDef mentions attr|Unknown (layer|activation)|Keyword argument not understood"
    r"|Unrecognized keyword arguments|Could not (locate|deserialize) class"
)
_CLASS_NAME = re.compile(r"\w+(?:>\w+)?")  # Keras writes a registered class as Package>Name
_MOST_MODELS = 2
_CHARACTERS_READ = 2000  # of each error's message


class Setup(NamedTuple):
    """The environment in which a model failed to load."""

    minor: str  # its release of TensorFlow
    python: str  # such as 3.8
    compat: str  # its --compat mode, or ""
    installed: Mapping[str, Distribution]  # by normalised name


class ModelFailure:
    """A failure, read together with the saved models that it may be about."""

    def __init__(self, failure: Failure, root: Path, setup: Setup | None) -> None:
        """`root` is the project's folder, and `setup` is None if the environment is unknown."""
        self.failure = failure
        self.root = root
        self.setup = setup
        self._messages = " ".join(each.message[:_CHARACTERS_READ] for each in failure.chain)

    @property
    def _is_about_a_model(self) -> bool:
        """Whether the error's words are ones that only a model's file can cause."""
        return bool(_ABOUT_A_MODEL.search(self._messages))

    @cached_property
    def _found(self) -> FoundModels:
        """The project's models that the failure may be about; none unless one was being loaded.

        They are those that the traceback names, or else those that the user's files in it name, or
        else the first few that can be read. A damaged file counts only if it is named. There are
        none if a file is missing.
        """
        frames = [frame for each in self.failure.chain for frame in each.frames]
        is_in_a_loader = any(_LOADER.search(f"{frame.function} {frame.code}") for frame in frames)
        was_loading = is_in_a_loader or self._is_about_a_model
        if not was_loading or any(map(lacks_a_file, self.failure.chain)):
            return FoundModels(models=[], damaged=[])

        files = find_sources(self.root).maybe_models
        source_files = dict.fromkeys(frame.file for frame in frames)
        own_code = " ".join(map(self._own_source, source_files))
        for text in (self.failure.text, own_code):
            named = read_models(file for file in files if as_named(file) in text)
            if named.models or named.damaged:
                return named
        return read_models(files)._replace(damaged=[])

    def _own_source(self, file: str) -> str:
        """Return the text of a traceback's file if it is one of the project's own, or else ""."""
        with suppress(ProvisionError, OSError, ValueError):
            path = Path(file).resolve()
            is_own = path.is_relative_to(self.root.resolve()) and "site-packages" not in path.parts
            return read_text(path) if is_own and path.is_file() else ""
        return ""

    @cached_property
    def models(self) -> list[ModelNeeds]:
        """What each of the few likeliest models needs.

        Those that the environment is known not to support come first.
        """
        found = map(needs_of_model, self._found.models)
        return sorted(found, key=lambda needs: not self._least_change(needs).set)[:_MOST_MODELS]

    @cached_property
    def damaged_file(self) -> Problem | None:
        """The problem with a model that is cut off or is only a pointer to one, if there is one."""
        if not self._found.damaged:
            return None
        problem = self._found.damaged[0].problem
        return problem._replace(details=Details(evidence=self.failure.headline))

    @cached_property
    def incurable_problem(self) -> Problem | None:
        """A problem that no change to the environment can cure, if there is one.

        It is a damaged file, or something that only the program can supply.
        """
        if self.damaged_file:
            return self.damaged_file
        details = Details(evidence=self.failure.headline)
        for needs in self.models:
            if advice := self._left_to_the_program(needs):
                message, fix = advice
                return Problem("own-error", message, (Fix(fix),), "error", details)
        return None

    def _left_to_the_program(self, needs: ModelNeeds) -> tuple[str, str] | None:
        """Return a message and its fix if the model needs what only the program can supply.

        That is a custom object or op that the error names, the line that brings in an installed
        add-on, or code to replace bytecode for a Python that can't be installed.
        """
        way_to_load = how_to_load(needs, path="", minor=needs.best(), compat="", standalone=False)
        model = name_of(needs)
        words = set(_CLASS_NAME.findall(self._messages))

        if objects := words.intersection([*way_to_load.custom_objects, *way_to_load.for_training]):
            fix = "Give its definition to the loader, in custom_objects."
            return f"{model} uses {next(iter(objects))}, which its author's code defines.", fix

        if ops := words.intersection(way_to_load.custom_ops):
            op = next(iter(ops))
            fix = "Build its author's library, and load that first with tf.load_op_library."
            return f"{model} uses the op {op}, which no release of TensorFlow has.", fix

        setup = self.setup
        for package, name in needs.add_ons.items():
            if name in words and setup and package in setup.installed:
                line = how_to_load(needs, model, setup.minor, setup.compat, standalone=False).line
                return f"{model} has {name}, from {package}.", f"Load it so: {line}"

        if needs.model.pythons and not needs.pythons and self._is_about_a_model:
            fix = "Build the model with its author's code, and load only the weights into it."
            return f"{model} holds bytecode for Python {min(needs.model.pythons)}.", fix
        return None

    def edits(
        self, to_release: Callable[[str, set[str]], Iterator[Edit]]
    ) -> Iterator[tuple[Edit, bool]]:
        """Yield each change to the request that may let a model load, and whether it is a guess.

        `to_release` is given a release and the model's requirements, such as `since:2.4`. It yields
        the edits that move to that release, or to one that can stand in for it. A change is a guess
        if neither the model's file nor the error's words call for it, and may be empty. `setup`
        must be known.
        """
        assert self.setup
        for needs in self.models:
            least_change = self._least_change(needs)
            best_release = needs.best()
            is_guess = not (least_change.set or self._is_about_a_model)
            if "tensorflow" not in least_change.set:
                yield self._completed(needs, least_change), is_guess
            if best_release == self.setup.minor:
                continue

            for move in to_release(best_release, needs.requirements):
                minor = move.set.get("tensorflow", self.setup.minor)
                if not needs.unmet(minor, move.set.get("compat", needs.compat)):
                    yield self._completed(needs, move), is_guess

    def finding(self, is_supported: Callable[[str], bool]) -> Problem | None:
        """Return what the likeliest model says of the failure, or None if it explains nothing.

        This is for a log, where nothing can be tried. `is_supported` says whether a release runs on
        the machine's GPU. If the release to move to doesn't, or the environment is unknown, the fix
        makes a new environment.
        """
        if self.incurable_problem:
            return self.incurable_problem
        if not self.models:
            return None

        needs = self.models[0]
        best = needs.best()
        edit = self._completed(needs, self._least_change(needs))
        if not (edit.set or edit.add):
            # Nothing is known to be missing, so only the release that wrote the model is left.
            has_its_release = self.setup and self.setup.minor in (*needs.writers, best)
            if has_its_release or not self._is_about_a_model:
                return None
            edit = self._completed(needs, Edit({"tensorflow": best}))

        if not self.setup or ("tensorflow" in edit.set and not is_supported(best)):
            python = ("--python", needs.pythons[0]) if len(needs.pythons) == 1 else ()
            create = Command("create", ("--from", ".", "--tf", best, *python))
            fix = Fix("Make an environment that supports it", create)
        else:
            fix = Fix("Change the environment to support it", edit)
        details = Details(tensorflow=(best,), evidence=self.failure.headline)
        fixes = (fix, *conversion_fixes(needs))
        return Problem("dependency-mismatch", _description(needs), fixes, "error", details)

    def holding_back(self) -> list[Problem]:
        """Return a warning that offers to convert the likeliest model, if it can be converted.

        It is for when the cure is, or would be, an earlier TensorFlow or Keras.
        """
        if not self.models:
            return []
        needs = self.models[0]
        fixes = conversion_fixes(needs)
        if not fixes:
            return []
        return [Problem("model-holds-back", f"{name_of(needs)} holds this project back.", fixes)]

    def _least_change(self, needs: ModelNeeds) -> Edit:
        """Return the change of release, compat mode or Python that lets the model load.

        It is empty if none is needed, or if the environment is unknown.
        """
        if not self.setup:
            return Edit()
        return edit_to_load(needs, self.setup.minor, self.setup.python, self.setup.compat)

    def _completed(self, needs: ModelNeeds, move: Edit) -> Edit:
        """Return the edit `move`, with the Python, Keras and add-ons that the model then needs.

        A new release also gets the model's compat mode. If the environment is unknown, `move` is
        returned as it is.
        """
        setup = self.setup
        if not setup:
            return move

        changes = dict(move.set)
        minor = changes.get("tensorflow", setup.minor)
        changes_release = minor != setup.minor
        if changes_release and "compat" not in changes and needs.compat != setup.compat:
            changes["compat"] = needs.compat
        pythons = [each for each in releases()[minor].pythons if each in needs.pythons]
        if pythons and setup.python not in pythons:
            changes["python"] = pythons[-1]

        keras = keras_for(needs, minor, changes.get("compat", setup.compat))
        wanted = [keras] if keras else []
        wanted += [add_on_for(package, minor) for package in needs.add_ons]
        lacking = [each for each in wanted if changes_release or self._lacks(each)]
        return joined(move._replace(set=changes), adding(*lacking) if lacking else Edit())

    def _lacks(self, requirement: str) -> bool:
        """Whether the environment has no package that meets a requirement like `keras==2.3.1`."""
        wanted = Requirement(requirement)
        found = self.setup.installed.get(wanted.name) if self.setup else None
        return not (found and wanted.specifier.contains(found.version, prereleases=True))


def _description(needs: ModelNeeds) -> str:
    """Return a sentence on what wrote the model, and on the add-ons and the Python it needs."""
    facts = [needs.evidence[0]]
    facts += [f"has {name!a}, from {package}" for package, name in needs.add_ons.items()]
    if needs.pythons:
        facts.append(f"holds bytecode for Python {' or '.join(needs.pythons)}")
    return f"{name_of(needs)} {', and '.join(facts)}."
