"""The other releases and Pythons that an environment could move to, the nearest first."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile

from provisioner.catalog.api_names import has, keras_series, keras_with
from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.caps import caps_for
from provisioner.catalog.compat import KERAS2, LAST_BEFORE_BREAKS, V1, own_keras2
from provisioner.catalog.releases import by_nearness, releases, version_key
from provisioner.catalog.stacks import needs_channel
from provisioner.engines import uv_resolving
from provisioner.engines.uv_failures import UvFailure
from provisioner.fix.change import Change, explained
from provisioner.fix.environment import Environment
from provisioner.fix.pythons import interpreter_for, known_pythons
from provisioner.planning.alternatives import alternatives
from provisioner.planning.api_usage import lacking, last_of_series
from provisioner.planning.compatibility import check_gpu, has_no_card, runs_without_card
from provisioner.planning.fixes import edit_of, with_edit
from provisioner.problems import Edit, Problem, adding, cpu_build_on
from provisioner.project.edits import joined
from provisioner.system.host import Host

_MOST_TRIED = 2


def table_name(dotted: str) -> str:
    """As the table of names spells it; empty if it is none of TensorFlow's or Keras's."""
    top, dot, rest = dotted.partition(".")
    spelt = {"tensorflow": "tf", "tensorflow_core": "tf", "keras": "keras"}.get(top, "")
    return spelt and spelt + dot + rest


class ReleaseOptions:
    def __init__(
        self,
        environment: Environment,
        host: Host,
        names: Iterable[str],
        loaded: Collection[str] = (),
    ) -> None:
        """`names` are all that the failing code uses, and `loaded` the modules that it imported."""
        self._environment, self._host = environment, host
        self._minor, self._compat = environment.release.minor, environment.request.compat
        self._names = {name for name in map(table_name, names) if name}
        if "keras" in loaded and "keras" in environment.request.package_names:
            self._names.add("keras")  # by another package, perhaps

    def with_name(self, dotted: str) -> Iterator[Change]:
        """Nothing if the table knows no release that differs from this one in the name."""
        if not (name := table_name(dotted)):
            return
        having = [minor for minor in self._others() if has(name, minor)]
        keras = self._keras_on(self._minor, {name})
        if has(name, self._minor) and name.startswith("keras") and keras.add:
            yield explained(keras)
        if having and lacking([name], having[0], self._minor, self._compat):
            best = sorted(having, key=lambda minor: len(self._lacked_by(minor)))
            yield from (each._replace(is_explained=True) for each in self._to_one_of(best, {name}))

    def was_removed(self, dotted: str) -> bool:
        """Whether the table knows it only from earlier releases."""
        name, own = table_name(dotted), version_key(self._minor)
        having = [minor for minor in releases() if name and has(name, minor)]
        return bool(having) and version_key(having[-1]) < own

    def landmarks(self) -> list[Change]:
        """The last release before each break, the nearest first, and the modes that imitate them.

        One that lacks a name which the code uses is left out.
        """
        marks = [m for m in [*LAST_BEFORE_BREAKS, list(releases())[-1]] if m in self._others()]
        fitting = list(filter(self._has_the_names, marks))
        own = version_key(self._minor)
        older = [minor for minor in reversed(fitting) if version_key(minor) < own]
        newer = [minor for minor in fitting if version_key(minor) > own]
        changes = (change for minor in [*older, *newer] for change in self.to_release(minor))
        return list({str(change): change for change in changes}.values())

    def on_the_way_to(self, landmark: str) -> list[Change]:
        """The releases between it and this one, or the landmark before it. The nearest first."""
        known = list(releases())
        if landmark not in known:
            return []
        own, far = known.index(self._minor), known.index(landmark)
        back_from_it = known[far + 1 : own] if far < own else known[own + 1 : far][::-1]
        between = takewhile(lambda minor: minor not in LAST_BEFORE_BREAKS, back_from_it)
        return self._moves_to([minor for minor in between if minor[0] == landmark[0]][::-1])

    def before_the_landmarks(self) -> list[Change]:
        """From a release of TensorFlow 1, the earlier ones. The nearest first."""
        first = min(self._minor, LAST_BEFORE_BREAKS[0], key=version_key)
        earlier = list(takewhile(lambda minor: minor != first, releases()))
        return self._moves_to(earlier[::-1]) if self._minor.startswith("1.") else []

    def _moves_to(self, minors: list[str]) -> list[Change]:
        """To each that has the code's names and can be kept on this machine."""
        return [
            Change(self._move_to(minor))
            for minor in minors
            if minor in self._others() and self._has_the_names(minor) and self._is_supported(minor)
        ]

    def with_older_kerases(self) -> list[Change]:
        """For code that imports `keras`: the last 1.x with each earlier Keras, the newest first."""
        last, used = last_of_series(1), {name for name in self._names if name.startswith("keras")}
        if not used or version_key(self._minor) <= version_key(last):
            return []
        fitting = [
            row.version
            for series, row in keras_series().items()
            if row.version and last in row.releases
            if all(series in keras_with(name) or not keras_with(name) for name in used)
        ]
        moves = (c for c in self.to_release(last) if c.edit.set.get("tensorflow") == last)
        if not (move := next(moves, None)):
            return []
        return [move.then(Change(adding(f"keras<={version}"))) for version in fitting[::-1]]

    def to_release(self, minor: str, needed: Collection[str] = ()) -> Iterator[Change]:
        return self._to_one_of([minor], set(needed)) if minor in self._others() else iter(())

    def to_python(self, pythons: Sequence[str], pin: str = "") -> Iterator[Edit]:
        """One of these Pythons, on the nearest release that has it and can live with `pin`."""
        ranked = sorted([self._minor, *self._others()], key=lambda m: len(self._lacked_by(m)))
        places = (
            (minor, python)
            for minor in ranked
            if self._has_the_names(minor)
            if minor == self._minor or self._is_supported(minor)
            if (python := next((p for p in pythons if self._takes(minor, p, pin)), ""))
        )
        for minor, python in islice(places, 1):
            edit = Edit({} if python == self._environment.python_version else {"python": python})
            yield edit if minor == self._minor else joined(self._move_to(minor), edit)

    def _others(self) -> list[str]:
        """Those that can be installed here."""
        known = {minor for minors in known_pythons().values() for minor in minors}
        return by_nearness([m for m in releases() if m in known - {self._minor}], self._minor)

    def _lacked_by(self, minor: str) -> set[str]:
        return {name for name in self._names if not has(name, minor)}

    def _has_the_names(self, minor: str) -> bool:
        return self._lacked_by(minor) <= self._lacked_by(self._minor)

    def _to_one_of(self, minors: list[str], needed: set[str]) -> Iterator[Change]:
        """A mode comes first: it needs no other TensorFlow, and no other CUDA."""

        def serves(compat: str) -> bool:
            return not lacking(self._names | needed, minors[0], self._minor, compat)

        wants_keras2 = own_keras2(minors[0]) and not own_keras2(self._minor)
        if wants_keras2 and not self._compat and serves(KERAS2):
            yield Change(Edit({"compat": KERAS2}))
        is_v1 = version_key(minors[0])[0] < version_key(self._minor)[0]
        if is_v1 and self._compat != V1 and serves(V1):
            yield Change(Edit({"compat": V1}))
        if minor := next(filter(self._is_supported, minors), ""):
            yield Change(self._move_to(minor, needed))
        else:
            yield from self._for_the_card(minors[0], needed)

    def _move_to(self, minor: str, needed: Collection[str] = ()) -> Edit:
        """On a machine with no card, to a build that imports there."""
        edit, here = Edit({"tensorflow": minor}), self._host.platform
        has_cuda = self._environment.request.sources.get(here) != "none"
        if has_cuda and has_no_card(self._host) and not runs_without_card(releases()[minor], here):
            edit = joined(edit, cpu_build_on(here))
        return joined(edit, self._keras_on(minor, needed))

    def _is_supported(self, minor: str) -> bool:
        """An environment that uses the GPU must go on doing so."""
        request, here, release = self._environment.request, self._host.platform, releases()[minor]
        if request.sources.get(here) == "none" or has_no_card(self._host):
            return True
        has_libraries = bool(request.channels) or not needs_channel(release)
        return has_libraries and not check_gpu(release, here, self._host, "")

    def _for_the_card(self, minor: str, needed: set[str]) -> Iterator[Change]:
        """What the GPU supports in that release's place, and then the release on the CPU."""
        release, here, host = releases()[minor], self._host.platform, self._host
        found = alternatives(release, here, host, None, self._names | needed)
        moved, fixes = Edit({"tensorflow": minor}), []
        for each in found.all:
            fixes.append(with_edit(each.fix, joined(moved, edit_of(each.fix) or Edit())))
        problem = check_gpu(release, here, host, "")
        reason = problem.message if problem else "Its CUDA is on neither conda-forge nor PyPI."
        message = f"The code needs TensorFlow {minor}. {reason}"
        on_gpu = [
            fix.action
            for each, fix in zip(found.all, fixes, strict=True)
            if each in found.on_gpu and isinstance(fix.action, Edit)
            if (each.minor, each.compat) != (self._minor, self._compat)
        ]
        yield from map(Change, on_gpu[:_MOST_TRIED])
        on_cpu = joined(moved, cpu_build_on(here))
        obstacle = Problem("gpu-unsupported", message, tuple(fixes), "error")
        yield Change(joined(on_cpu, self._keras_on(minor, needed)), obstacle=obstacle)

    def _keras_on(self, minor: str, needed: Collection[str] = ()) -> Edit:
        """Where Keras is a package apart, the newest that has the code's names."""
        used = {name for name in (*self._names, *needed) if name.startswith("keras")}
        apart = [s for s, row in keras_series().items() if row.version and minor in row.releases]
        if not (used and apart):
            is_ours = "keras" in self._environment.request.package_names and minor != self._minor
            return Edit(drop=("keras",)) if is_ours else Edit()
        having = [s for s in apart if all(s in keras_with(name) for name in needed if name in used)]
        best = min(
            reversed(having or apart), key=lambda s: sum(s not in keras_with(n) for n in used)
        )
        installed = self._environment.installed.get("keras")
        if minor == self._minor and installed and installed.version.startswith(f"{best}."):
            return Edit()
        return adding(f"keras<={keras_series()[best].version}")

    def _takes(self, minor: str, python: str, pin: str) -> bool:
        if minor not in known_pythons()[python]:
            return False
        if not pin:
            return True
        release, here = releases()[minor], self._host.platform
        distribution = release.distribution(here, cuda=False)
        problem = uv_resolving.Resolution(
            [f"{distribution}=={minor}.*", pin],
            interpreter_for(python),
            constraints=[str(cap) for cap in caps_for(release, here)],
            excluded=DISTRIBUTIONS - {distribution},
        )
        with suppress(UvFailure):
            return bool(uv_resolving.resolve(problem))
        return False
