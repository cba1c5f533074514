"""What a project's saved models add to the choice of TensorFlow, Python and packages."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from provisioner.catalog.api_names import keras_series
from provisioner.catalog.compat import KERAS2, has_keras_3
from provisioner.catalog.models import described, model_rules
from provisioner.catalog.releases import Release, minor_of, releases, version_key
from provisioner.importers.code.reading import ProjectCode
from provisioner.importers.code.releases import keras_evidence
from provisioner.importers.infer.code_packages import require
from provisioner.importers.infer.model_converting import as_typed, conversion_of, converting
from provisioner.importers.infer.model_loading import Loading, loading
from provisioner.importers.infer.model_needs import ModelNeeds, needs_of
from provisioner.importers.infer.model_results import differences_for, open_question, other_results
from provisioner.importers.infer.weighing import restricted
from provisioner.importers.listing import Listing
from provisioner.importers.versions import releases_in
from provisioner.problems import Edit, Fix, Problem
from provisioner.project.request import Request
from provisioner.reporting import some_of


class ModelEvidence:
    def __init__(self, listing: Listing, code: ProjectCode, *, is_dated: bool) -> None:
        self.all = sorted(map(needs_of, listing.models), key=lambda needs: needs.is_portable)
        self.listing, self.report, self.code, self.is_dated = (
            listing,
            listing.report,
            code,
            is_dated,
        )
        self.alone = not (code.main or listing.entries)  # then the models decide everything
        self.question: Problem | None = None  # set where only the user can choose the release
        self._deciding: list[ModelNeeds] = []  # those that narrowed the choice

    @property
    def requirements(self) -> frozenset[str]:
        return frozenset(each for needs in self.all for each in needs.requirements)

    def loadable(self, wanted: SpecifierSet, pythons: list[str]) -> SpecifierSet:
        """Of `wanted`, the releases that load the most models."""
        asked = _minors(wanted, pythons)
        failing = {m: [n for n in self.all if n.unmet(m, n.compat)] for m in asked}
        fewest = min(map(len, failing.values()), default=0)
        left = [minor for minor in asked if len(failing[minor]) == fewest]
        if left == asked:
            return wanted
        newest_ruled_out = next(minor for minor in reversed(asked) if minor not in left)
        self._because(failing[newest_ruled_out][0])
        return restricted(wanted, left)

    def as_written(self, wanted: SpecifierSet, pythons: list[str]) -> SpecifierSet:
        """The release that wrote them. A project's date outweighs weights, which get passed on."""
        asked = _minors(wanted, pythons)
        deciding = [
            needs
            for needs in self.all
            if self.alone
            or not (self.is_dated and (needs.is_portable or needs.best() not in asked))
        ]
        deciding = [needs for needs in deciding if not needs.is_portable] or deciding
        if len(asked) < 2 or not deciding:
            return wanted
        newest = max(deciding, key=lambda needs: version_key(needs.best(asked)))
        self._because(newest)
        if not self.is_dated:
            self.question = open_question(newest, self.code, asked)
        return restricted(wanted, [newest.best(asked)])

    def python(self, possible: Collection[str]) -> str:
        """The newest that runs the most of their bytecode."""
        runs = {p: [needs for needs in self.all if p in needs.pythons] for p in possible}
        best = max(runs, key=lambda python: (len(runs[python]), version_key(python)), default="")
        if not runs.get(best):
            return ""
        needs = runs[best][0]
        pythons = " or ".join(needs.pythons)
        self.report.because("Python", f"{name_of(needs)} holds bytecode for {pythons}")
        return best

    def added_to(
        self, request: Request, candidates: list[Release], typed: Request
    ) -> tuple[Request, list[dict[str, Any]]]:
        """The request with their Keras, and how each is loaded. Their packages join the listing."""
        if not (self.all and candidates):
            return request, []
        minor = candidates[-1].minor
        request = replace(request, compat="" if typed.compat else self._compat(minor))
        whole = replace(request, compat=typed.compat or request.compat)
        for text, path, reason in self._packages(minor, whole.compat):
            require(self.listing, Requirement(text), path, reason)
        return request, self._account(whole, minor)

    def _compat(self, minor: str) -> str:
        """Keras 2, where a model needs it and no code expects Keras 3."""
        for needs in self.all:
            is_helped = len(needs.unmet(minor, KERAS2)) < len(needs.unmet(minor))
            if is_helped and (self.alone or needs.compat):
                self.report.change(
                    "--compat keras2", "added", f"{name_of(needs)} needs Keras 2", "added"
                )
                return KERAS2
        return ""

    def _packages(self, minor: str, compat: str) -> list[tuple[str, Path, str]]:
        """Each requirement, with the model that it comes from and the reason."""
        found = []
        for needs in self.all:
            for package, name in needs.add_ons.items():
                if f"add-on:{package}" not in needs.unmet(minor):
                    requirement = add_on_for(package, minor)
                    found.append((requirement, needs.model.path, f"{name_of(needs)} has {name!a}"))
        pinning = [n for n in self.all if keras_for(n, minor, compat)]
        pinning = [needs for needs in pinning if self.alone or self._suits_the_code(needs)]
        if pinning:
            needs = sorted(pinning, key=lambda needs: version_key(needs.standalone))[-1]
            reason = f"{name_of(needs)} {needs.evidence[0]}"
            found.append((keras_for(needs, minor, compat), needs.model.path, reason))
        return found

    def _account(self, request: Request, minor: str) -> list[dict[str, Any]]:
        """How each is loaded there, as in JSON. What stands in the way becomes a warning."""
        rows = []
        for needs in self.all:
            path, compat = as_typed(needs.model.path), request.compat
            standalone = bool(keras_for(needs, minor, compat))
            how = loading(needs, path, minor, compat, standalone=standalone)
            problems = [_not_loadable(needs, request, minor), *_left_to_its_user(needs, how)]
            # With code beside it, that supplies what the model lacks.
            self.report.warnings += filter(None, problems if self.alone else problems[:1])
            self.report.warnings += filter(None, [other_results(needs, self.code, minor)])
            holds_back = needs in self._deciding and not has_keras_3(minor, compat)
            rows.append(
                {
                    "path": path,
                    "format": needs.model.format,
                    "evidence": needs.evidence,
                    "load": how.line,
                    "has_code": not self.alone,
                    "runs_code": how.runs_code,
                    "needs_code": how.needs_code,
                    "custom_objects": how.custom_objects,
                    "custom_objects_for_training": how.for_training,
                    "custom_ops": how.custom_ops,
                    "convert": conversion_of(needs) if holds_back else None,
                }
            )
        return rows

    def _suits_the_code(self, needs: ModelNeeds) -> bool:
        series = minor_of(needs.standalone) if needs.is_early_keras else "3"
        used = keras_evidence(self.code)
        uses_another = needs.is_early_keras and self.code.tensorflow_files and not used.demands
        # Standalone Keras changed its defaults too, so such weights need the one that saved them.
        suits_any = needs.is_portable and not differences_for(needs, self.code)
        return not (suits_any or uses_another) and series in used.fitting(keras_series())

    def _because(self, needs: ModelNeeds) -> None:
        self._deciding.append(needs)
        *first, last = needs.evidence
        listed = f"{', '.join(first)} and {last}" if first else last
        reason = f"{name_of(needs)} {listed}"
        if reason not in self.report.evidence.get("TensorFlow", ()):
            self.report.because("TensorFlow", reason)


def name_of(needs: ModelNeeds) -> str:
    return needs.model.path.name


def keras_for(needs: ModelNeeds, minor: str, compat: str) -> str:
    """The requirement on the `keras` package, where the release leaves a choice."""
    version = needs.standalone
    if not version or compat:
        return ""
    if version_key(version) >= (3,):
        if minor not in keras_series()["3"].releases:
            return ""
        return f"keras=={version}" if minor in needs.writers else f"keras>={version}"
    return f"keras=={version}" if minor in needs.writers else ""


def add_on_for(package: str, minor: str) -> str:
    row = model_rules()["add-ons"][package]
    return f"{package}=={minor}.*" if row.get("in-step") else f"{package}{row.get('versions', '')}"


def _minors(wanted: SpecifierSet, pythons: list[str]) -> list[str]:
    return [each.minor for each in releases_in(wanted) if not set(pythons).isdisjoint(each.pythons)]


def moving_to(needs: ModelNeeds, minor: str, python: str, compat: str) -> Edit:
    """What makes an environment with these load it; empty if it does. Packages aren't judged."""
    changes: dict[str, str] = {}
    if needs.unmet(minor, compat):
        if not (compat or needs.unmet(minor, KERAS2)):
            changes["compat"] = KERAS2
        else:
            changes["tensorflow"] = minor = needs.best()
            changes |= {"compat": needs.compat} if needs.compat != compat else {}
    served = releases()[minor].pythons
    fitting = [each for each in served if each in needs.pythons] or served
    if python and minor_of(python) not in fitting:
        changes["python"] = fitting[-1]
    return Edit(changes)


def _not_loadable(needs: ModelNeeds, request: Request, minor: str) -> Problem | None:
    model, unmet = needs.model, needs.unmet(minor, request.compat)
    if model.pythons and not needs.pythons and model.format != "keras-saved-model":
        message = (
            f"A Lambda layer of {name_of(needs)} holds bytecode for Python {min(model.pythons)}, "
            "which can't be installed."
        )
        fix = Fix("Build the model with its author's code, and load only the weights into it.")
        return Problem("model-not-loadable", message, (fix,))
    if unmet:
        reason = f"TensorFlow {minor} lacks {some_of([*map(described, unmet)], 3)}"
    elif needs.pythons and request.python and minor_of(request.python) not in needs.pythons:
        reason = f"a Lambda layer holds bytecode for Python {' or '.join(needs.pythons)}"
    else:
        return None
    edit = moving_to(needs, minor, request.python, request.compat)
    helps = not needs.unmet(needs.best(), needs.compat)
    fixes: tuple[Fix, ...] = (Fix("For an environment that loads it", edit),) if helps else ()
    fixes += converting(needs) if version_key(minor) > version_key(needs.best()) else ()
    return Problem("model-not-loadable", f"{name_of(needs)} may not load: {reason}.", fixes)


def _left_to_its_user(needs: ModelNeeds, how: Loading) -> list[Problem]:
    model, name, found = needs.model, name_of(needs), []

    def warn(code: str, message: str, fix: str) -> None:
        found.append(Problem(code, message, (Fix(fix),)))

    def quoted(names: list[str]) -> str:
        return some_of([ascii(each[:80])[1:-1] for each in names], 12)

    if how.custom_objects:
        message = f"{name} uses custom objects: {quoted(how.custom_objects)}."
        warn("model-custom-objects", message, "Define or import them from its author's code first.")
    if how.custom_ops:
        message = f"{name} uses ops that no release of TensorFlow has: {quoted(how.custom_ops)}."
        fix = "Build its author's library, and load that first with tf.load_op_library."
        warn("model-custom-ops", message, fix)
    if not model.has_weights and model.format != "keras-json":
        message = f"{name} has the model's graph, but its weights aren't beside it."
        warn("model-without-weights", message, "Download or copy the whole folder again.")
    return found
