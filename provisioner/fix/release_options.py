"""The other releases and Pythons that an environment could move to, the nearest first."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile

from provisioner.catalog.api_names import keras_series, keras_with, release_has, standalone_keras
from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.caps import Cap, caps_for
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
from provisioner.planning.moving import denied_cuda
from provisioner.problems import Edit, Problem, adding, cpu_build_on
from provisioner.project.edits import joined
from provisioner.system.host import Host

_MOST_ALTERNATIVES = 2  # tried in place of a release that the GPU rules out
# By top-level module, how the catalog's table of API names spells it.
_TABLE_SPELLINGS = {"tensorflow": "tf", "tensorflow_core": "tf", "keras": "keras"}


def _table_name(dotted: str) -> str:
    """Return a dotted name as the table of API names spells it, as in "tf.nn.relu".

    It is "" for a name that is neither TensorFlow's nor Keras's.
    """
    top, dot, rest = dotted.partition(".")
    if top not in _TABLE_SPELLINGS:
        return ""
    return _TABLE_SPELLINGS[top] + dot + rest


class ReleaseOptions:
    """Builds the changes that move an environment to another release, mode, Keras or Python.

    It knows the names that the failing code uses, and what the machine's GPU supports.
    """

    def __init__(
        self,
        environment: Environment,
        host: Host,
        names: Iterable[str],
        loaded: Collection[str] = (),
    ) -> None:
        """Note which of TensorFlow's and Keras's names the failing code uses.

        `names` are all the dotted names in that code, such as "tensorflow.nn.relu". `loaded` are
        the top-level modules that the failing process had imported.
        """
        self._environment = environment
        self._host = host
        self._minor = environment.release.minor
        self._compat = environment.request.compat
        self._names = {name for name in map(_table_name, names) if name}
        if "keras" in loaded and "keras" in environment.request.package_names:
            self._names.add("keras")  # another package may be what uses it

    def with_name(self, dotted: str) -> Iterator[Change]:
        """Yield the changes of Keras, mode or release that supply a missing dotted name.

        There are none if the table of API names knows no release that differs in that name.
        """
        name = _table_name(dotted)
        if not name:
            return
        having = [minor for minor in self._other_releases() if release_has(name, minor)]

        other_keras = self._keras_edit(self._minor, {name})
        if release_has(name, self._minor) and name.startswith("keras") and other_keras.add:
            yield explained(other_keras)

        if having and lacking([name], having[0], self._minor, self._compat):
            for change in self._to_one_of(self._fewest_lacks_first(having), {name}):
                yield change._replace(is_explained=True)

    def was_removed(self, dotted: str) -> bool:
        """Whether the table of API names knows the dotted name only from earlier releases."""
        name = _table_name(dotted)
        if not name:
            return False
        having = [minor for minor in releases() if release_has(name, minor)]
        return bool(having) and version_key(having[-1]) < version_key(self._minor)

    def last_before_breaks(self) -> list[Change]:
        """Return the changes to the last release before each breaking change, and to the newest.

        The older ones come first, and on each side the nearest first. A mode that imitates a
        release comes before it. A release that lacks a name which the code uses is left out.
        """
        others = self._other_releases()
        newest = list(releases())[-1]
        fitting = [
            minor
            for minor in [*LAST_BEFORE_BREAKS, newest]
            if minor in others and self._has_the_names(minor)
        ]
        own = version_key(self._minor)
        older = [minor for minor in reversed(fitting) if version_key(minor) < own]
        newer = [minor for minor in fitting if version_key(minor) > own]

        changes = {}  # by description, since one mode may imitate several releases
        for minor in [*older, *newer]:
            for change in self.to_release(minor):
                changes[str(change)] = change
        return list(changes.values())

    def on_the_way_to(self, target: str) -> list[Change]:
        """Return the changes to the releases between this one and `target`, the nearest first.

        Only those of the target's major version count, and none that is as near as another of
        `LAST_BEFORE_BREAKS`. There are none if `target` is no known release.
        """
        known = list(releases())
        if target not in known:
            return []
        own_index, target_index = known.index(self._minor), known.index(target)
        if target_index < own_index:
            farthest_first = known[target_index + 1 : own_index]
        else:
            farthest_first = known[own_index + 1 : target_index][::-1]

        between = takewhile(lambda minor: minor not in LAST_BEFORE_BREAKS, farthest_first)
        same_major = [minor for minor in between if _major(minor) == _major(target)]
        return self._usable_changes_to(same_major[::-1])

    def earliest_releases(self) -> list[Change]:
        """Return the changes from a 1.x release to the earlier ones, the nearest first.

        Those from the first of `LAST_BEFORE_BREAKS` on are left out. From 2.x there are none.
        """
        if _major(self._minor) != 1:
            return []
        end = min(self._minor, LAST_BEFORE_BREAKS[0], key=version_key)
        earlier = list(takewhile(lambda minor: minor != end, releases()))
        return self._usable_changes_to(earlier[::-1])

    def _usable_changes_to(self, minors: list[str]) -> list[Change]:
        """Return a change to each of these releases that has the code's names and works here."""
        others = self._other_releases()
        return [
            Change(self._release_edit(minor))
            for minor in minors
            if minor in others and self._has_the_names(minor) and self._is_supported(minor)
        ]

    def with_older_kerases(self) -> list[Change]:
        """Return the changes to the last 1.x release with each Keras for it, the newest first.

        They are for code that imports the standalone `keras`, and now runs on TensorFlow 2. A
        Keras that lacks one of the code's names is left out.
        """
        last_v1 = last_of_series(1)
        used = {name for name in self._names if name.startswith("keras")}
        if not used or version_key(self._minor) <= version_key(last_v1):
            return []

        known = [name for name in used if keras_with(name)]  # to some Keras
        versions = [keras_series()[series].version for series in standalone_keras(last_v1, known)]

        change = self._to_release_itself(last_v1)
        if not change:
            return []
        return [change.then(Change(adding(f"keras<={each}"))) for each in versions[::-1]]

    def to_release(self, minor: str, needed: Collection[str] = ()) -> Iterator[Change]:
        """Yield the modes that imitate another release, and then the ways to move to it.

        `needed` are a saved model's requirements, such as "since:2.4". They only narrow the
        alternatives to a release that the GPU rules out, so the caller must check each change
        against them. Such a release itself comes last, on the CPU and with an obstacle. Nothing is
        yielded for the current release, or for one that can't be installed here.
        """
        if minor in self._other_releases():
            yield from self._to_one_of([minor], set(needed))

    def to_python(self, pythons: Sequence[str], pin: str = "") -> Edit | None:
        """Return the edit that moves to one of these Pythons, the first preferred, or None.

        The release must have one of the Pythons, and resolve beside `pin`, a requirement such as
        "numpy==1.19.5". If the current one doesn't, the edit also moves to one that loses none of
        the code's names: that which lacks the fewest, and among equals the nearest. The edit is
        empty if the current release and Python will do.
        """
        for minor in [self._minor, *self._fewest_lacks_first(self._other_releases())]:
            is_current = minor == self._minor
            if not self._has_the_names(minor) or not (is_current or self._is_supported(minor)):
                continue
            for python in pythons:
                if self._can_install(minor, python, pin):
                    is_current_python = python == self._environment.python_version
                    edit = Edit() if is_current_python else Edit({"python": python})
                    return edit if is_current else joined(self._release_edit(minor), edit)
        return None

    def to_older_wheels(self) -> Change | None:
        """Return the change to the last release before the latest break, on its oldest Python.

        Several more years of other packages have wheels there. It is None if that release supports
        the current Python too, can't be installed here, or lacks a name that the code uses.
        """
        minor = LAST_BEFORE_BREAKS[-1]
        pythons = [python for python, minors in known_pythons().items() if minor in minors]
        if not pythons or version_key(self._environment.python_version) <= version_key(pythons[-1]):
            return None
        change = self._to_release_itself(minor) if self._has_the_names(minor) else None
        return change.then(Change(Edit({"python": pythons[0]}))) if change else None

    def caps_of(self, minor: str) -> list[Cap]:
        """Return a release's caps on this platform, apart from those that the user ignores."""
        ignored = self._environment.request.ignored_caps
        return caps_for(releases()[minor], self._host.platform, ignored=ignored)

    def _to_release_itself(self, minor: str) -> Change | None:
        """Return the move to this very release, and not to a mode or release that stands in for it.

        It is None for the current release, and for one that can't be installed here.
        """
        for change in self.to_release(minor):
            if change.edit.set.get("tensorflow") == minor:
                return change
        return None

    def _other_releases(self) -> list[str]:
        """Return the other releases that can be installed on this platform, the nearest first."""
        installable = {minor for minors in known_pythons().values() for minor in minors}
        others = [minor for minor in releases() if minor in installable and minor != self._minor]
        return by_nearness(others, self._minor)

    def _fewest_lacks_first(self, minors: list[str]) -> list[str]:
        """Sort releases by how many of the code's names they lack. Equal ones keep their order."""
        return sorted(
            minors, key=lambda minor: sum(not release_has(name, minor) for name in self._names)
        )

    def _has_the_names(self, minor: str) -> bool:
        """Whether the release has each of the code's names that the current release has."""
        return not lacking(self._names, self._minor, minor)

    def _to_one_of(self, minors: list[str], needed: set[str]) -> Iterator[Change]:
        """Yield the ways to get what one of these releases has. The first of them is the best.

        A mode that imitates it comes first, since that needs no other TensorFlow and no other CUDA.
        Then comes the first of them that the GPU supports, or else what can stand in for the best.
        `needed` holds API names that must be there, such as "tf.contrib", or a model's
        requirements, such as "since:2.4". Requirements count only in choosing those stand-ins.
        """
        best = minors[0]

        def has_the_names_in_mode(compat: str) -> bool:
            """Whether the current release, in that mode, has the names that the code needs."""
            return not lacking(self._names | needed, best, self._minor, compat)

        wants_keras2 = own_keras2(best) and not own_keras2(self._minor)
        if wants_keras2 and not self._compat and has_the_names_in_mode(KERAS2):
            yield Change(Edit({"compat": KERAS2}))
        wants_v1 = _major(best) < _major(self._minor)
        if wants_v1 and self._compat != V1 and has_the_names_in_mode(V1):
            yield Change(Edit({"compat": V1}))

        if supported := next(filter(self._is_supported, minors), None):
            yield Change(self._release_edit(supported, needed))
        else:
            yield from self._in_place_of_unsupported(best, needed)

    def _release_edit(self, minor: str, needed: Collection[str] = ()) -> Edit:
        """Return the edit that moves to a release, with a Keras that has the names in `needed`.

        On a machine with no card it also takes the CPU's build, if the GPU's doesn't import there.
        An environment without CUDA stays without. Only the `keras.*` names in `needed` count.
        """
        edit = Edit({"tensorflow": minor})
        here = self._host.platform
        has_cuda = self._environment.request.sources.get(here) != "none"
        if has_cuda and has_no_card(self._host) and not runs_without_card(releases()[minor], here):
            edit = joined(edit, cpu_build_on(here))
        for platform in denied_cuda(self._environment.request, self._environment.release):
            edit = joined(edit, cpu_build_on(platform))
        return joined(edit, self._keras_edit(minor, needed))

    def _is_supported(self, minor: str) -> bool:
        """Whether an environment that uses the GPU could go on doing so with this release.

        Any release will do for one that runs on the CPU.
        """
        request = self._environment.request
        here = self._host.platform
        if request.sources.get(here) == "none" or has_no_card(self._host):
            return True
        release = releases()[minor]
        has_libraries = bool(request.channels) or not needs_channel(release)
        return has_libraries and not check_gpu(release, here, self._host, "")

    def _in_place_of_unsupported(self, minor: str, needed: set[str]) -> Iterator[Change]:
        """Yield what the GPU supports in place of a release that it doesn't, and then that release.

        The last runs on the CPU, and has an obstacle: it can show what the code needs, but is never
        kept. `needed` are API names or a model's requirements, beside the names that the code uses.
        """
        release = releases()[minor]
        here = self._host.platform
        to_release = Edit({"tensorflow": minor})
        found = alternatives(release, here, self._host, None, self._names | needed)

        fixes = []
        edits_on_gpu = []
        for alternative in found.all:
            # Each alternative's own edit starts from that release, and not from the current one.
            edit = joined(to_release, edit_of(alternative.fix) or Edit())
            fix = with_edit(alternative.fix, edit)
            fixes.append(fix)
            is_current = (alternative.minor, alternative.compat) == (self._minor, self._compat)
            if alternative in found.on_gpu and isinstance(fix.action, Edit) and not is_current:
                edits_on_gpu.append(fix.action)

        problem = check_gpu(release, here, self._host, "")
        reason = problem.message if problem else "Its CUDA is on neither conda-forge nor PyPI."
        message = f"The code needs TensorFlow {minor}. {reason}"
        obstacle = Problem("gpu-unsupported", message, tuple(fixes), "error")

        for edit in edits_on_gpu[:_MOST_ALTERNATIVES]:
            yield Change(edit)
        on_cpu = joined(to_release, cpu_build_on(here))
        yield Change(joined(on_cpu, self._keras_edit(minor, needed)), obstacle=obstacle)

    def _keras_edit(self, minor: str, needed: Collection[str] = ()) -> Edit:
        """Return the edit that gives a release the right `keras` package. It may be empty.

        Where the code uses `keras` and that is a package apart from TensorFlow, it is one with the
        `keras.*` names in `needed`, if any has them, and no newer than the last with the most of
        the code's. Otherwise a move to another release drops the `keras` requirement.
        """
        used = {name for name in (*self._names, *needed) if name.startswith("keras")}
        fitting = standalone_keras(minor, used.intersection(needed)) or standalone_keras(minor)
        if not (used and fitting):
            is_asked_for = "keras" in self._environment.request.package_names
            return Edit(drop=("keras",)) if is_asked_for and minor != self._minor else Edit()

        best = _best_keras_series(fitting, used)
        installed = self._environment.installed.get("keras")
        if minor == self._minor and installed and installed.version.startswith(f"{best}."):
            return Edit()

        # Without a floor, the lock would keep an older Keras that it already has.
        oldest_of_all = next(iter(keras_series()))
        floor = "" if fitting[0] == oldest_of_all else f">={fitting[0]},"
        return adding(f"keras{floor}<={keras_series()[best].version}")

    def _can_install(self, minor: str, python: str, pin: str) -> bool:
        """Whether the release exists for that Python, and resolves with the requirement `pin`.

        `pin` may be "".
        """
        if minor not in known_pythons()[python]:
            return False
        if not pin:
            return True

        distribution = releases()[minor].distribution(self._host.platform, cuda=False)
        resolution = uv_resolving.Resolution(
            [f"{distribution}=={minor}.*", pin],
            interpreter_for(python),
            constraints=[str(cap) for cap in self.caps_of(minor)],
            excluded=DISTRIBUTIONS - {distribution},
        )
        try:
            return bool(uv_resolving.resolve(resolution))
        except UvFailure:
            return False


def _major(minor: str) -> int:
    """Return a release's major version: 2 for "2.10"."""
    return version_key(minor)[0]


def _best_keras_series(oldest_first: list[str], used: set[str]) -> str:
    """Return the newest of these series of Keras that lacks the fewest of the names in `used`."""

    def lacks(series: str) -> int:
        """Return how many of the names in `used` this series of Keras doesn't have."""
        return sum(series not in keras_with(name) for name in used)

    return min(reversed(oldest_first), key=lacks)
