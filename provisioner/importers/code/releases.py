"""The releases in which a project's code can run, by the names that it uses."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from packaging.specifiers import SpecifierSet

from provisioner.catalog.api_names import keras_series, keras_with, releases_with
from provisioner.catalog.compat import LAST_WITH_KERAS2, own_keras2
from provisioner.catalog.releases import releases
from provisioner.importers.code.python_source import SourceFacts
from provisioner.importers.code.reading import ProjectCode
from provisioner.reporting import plural

Demands = dict[Path, dict[str, frozenset[str]]]  # by file and name, the versions that have it


class NameEvidence:
    """Most projects hold a script that nobody has run for years, so files are counted."""

    def __init__(self, demands: Demands, root: Path) -> None:
        self.demands, self.root = demands, root

    def broken_files(self, version: str) -> int:
        lacking = (any(version not in has for has in d.values()) for d in self.demands.values())
        return sum(lacking)

    def missing(self, version: str) -> list[str]:
        """The names that the version lacks, the most used first."""
        counts = Counter(n for d in self.demands.values() for n in sorted(d) if version not in d[n])
        return [name for name, _ in counts.most_common()]

    def fitting(self, versions: Iterable[str]) -> list[str]:
        """Those that break no more files than the best of them does, give or take one in ten."""
        broken = {version: self.broken_files(version) for version in versions}
        most = min(broken.values(), default=0) + len(self.demands) // 10
        fitting = [version for version in broken if broken[version] <= most]
        if len(self.demands) >= 10 or not most:
            return fitting
        lacking = {version: len(self.missing(version)) for version in fitting}
        return [version for version in fitting if lacking[version] == min(lacking.values())]

    def lack(self, version: str) -> str:
        """`tf.sort (src/sample.py) and 2 more names`."""
        first, *others = self.missing(version)
        file = next(path for path, demands in self.demands.items() if first in demands)
        more = f" and {plural(len(others), 'more name')}" if others else ""
        return f"{first} ({file.relative_to(self.root).as_posix()}){more}"


def tensorflow_evidence(code: ProjectCode, *, has_tf_keras: bool) -> NameEvidence:
    files = code.tensorflow_files
    needs = {need for facts in files.values() for sign in facts.signs for need in sign.needs}
    has_tf_keras = has_tf_keras or "tf-keras" in needs
    demands = {path: _release_demands(facts, has_tf_keras) for path, facts in files.items()}
    return NameEvidence(demands, code.root)


def keras_evidence(code: ProjectCode) -> NameEvidence:
    demands = {path: _keras_demands(facts) for path, facts in code.tensorflow_files.items()}
    return NameEvidence({path: each for path, each in demands.items() if each}, code.root)


def _keras_demands(facts: SourceFacts) -> dict[str, frozenset[str]]:
    demands = {name: keras_with(name) for name in facts.api_names if name.startswith("keras")}
    if demands:
        for sign in facts.signs:
            if sign.keras:
                demands[sign.label] = frozenset(SpecifierSet(sign.keras).filter(keras_series()))
    return demands


def _release_demands(facts: SourceFacts, has_tf_keras: bool) -> dict[str, frozenset[str]]:
    demands = {name: releases_with(name) for name in facts.api_names}
    for label, series in _keras_demands(facts).items():
        demands[label] = frozenset(m for each in series for m in keras_series()[each].releases)
    for sign in facts.signs:
        if sign.tensorflow:
            demands[sign.label] = frozenset(SpecifierSet(sign.tensorflow).filter(releases()))
    if has_tf_keras:
        later = {m for m in releases() if not own_keras2(m)}
        for name, has in demands.items():
            is_keras = name.startswith("tf.keras") or not name.startswith(("tf.", "keras."))
            demands[name] = has | later if is_keras and LAST_WITH_KERAS2 in has else has
    return {name: has for name, has in demands.items() if len(has) < len(releases())}
