"""Which locked packages have newer versions, and what holds one back. It asks the registries."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from provisioner.catalog.releases import version_key
from provisioner.engines import channels, conda, uv_resolving
from provisioner.engines.uv_failures import UvFailure
from provisioner.locking.conda_side import channel_names
from provisioner.locking.graph import Node, reachable
from provisioner.locking.pylock import upload_times
from provisioner.locking.pypi_side import PypiResolver
from provisioner.locking.reasons import Reason, Reasons, allows
from provisioner.planning.plan import Plan

# uv's "pandas>=2 depends on numpy>=1.22". The groups: pandas, numpy and >=1.22.
_DEPENDS = re.compile(r"([\w.-]+)(?:[<>=]\S*)? depends? on ([\w.-]*\w)(\S*)")
# What would get in its way: markers, extras, the start of a list, and the `.dev0` of uv's bounds.
_NOISE = re.compile(r"\{[^}]*\}|\[[\w,-]+\]|(all|one) of: |\.dev0")


class Newest(NamedTuple):
    """The newest version of a package that its registry has."""

    version: str
    published: str = ""  # a date, where the index gives one
    record: conda.Record | None = None  # set for a conda package


class NewerVersions(PypiResolver):
    """Finds the newer versions of a lock's packages, and what rules them out.

    It is a resolver because it gives uv the same problem as locking, with one package made to move.
    """

    def __init__(self, reasons: Reasons, plan: Plan, root: Path) -> None:
        """Prepare to resolve `plan` for the lock that `reasons` explains, in the project `root`."""
        locked = reasons.graph.locked
        commits = {package.requested: package for package in locked.packages if package.requested}
        target = plan.targets[locked.platform]
        super().__init__(plan, target, root, locked.python, locked.glibc, commits)
        self.reasons = reasons

    def newest(self, nodes: Sequence[Node]) -> dict[Node, Newest]:
        """Return the newest version of each of these packages that has a newer one than the lock's.

        On PyPI, only a version for this Python and platform counts. A package from a folder or an
        address is left out, as is one that has left the index.
        """
        from_pypi = [node for node in nodes if not (node.is_conda or node.package.direct)]
        return self._on_pypi(from_pypi) | self._in_conda([n for n in nodes if n.is_conda])

    def _on_pypi(self, nodes: list[Node]) -> dict[Node, Newest]:
        """Return the newest version on the index, for those nodes that aren't at it."""
        try:
            entries = uv_resolving.pylock_entries([node.name for node in nodes], self.interpreter)
        except UvFailure as failure:
            # A package may have left the index, so ask again without those that uv names.
            rest = [node for node in nodes if node.name not in uv_resolving.names_in(failure)]
            if failure.code != "unsolvable" or len(rest) == len(nodes):
                raise
            return self._on_pypi(rest)

        by_name = {node.name: node for node in nodes}
        found = {}
        for entry in entries:
            node = by_name[entry["name"]]
            if Version(entry["version"]) > Version(node.version):
                days = [time.date().isoformat() for time in upload_times(entry)]
                found[node] = Newest(entry["version"], min(days, default=""))
        return found

    def _in_conda(self, nodes: list[Node]) -> dict[Node, Newest]:
        """Return the newest version in the plan's channels, for those nodes that aren't at it."""
        if not nodes:
            return {}
        urls = [channels.canonical_url(name, self.root) for name in channel_names(self.plan)]
        names = [node.name for node in nodes]
        offers = channels.candidates(urls, self.target.platform, names, offline=False)

        found = {}
        for node in nodes:
            newer_spec = conda.parse_spec(f"{node.name} >{node.version}")
            records = [record for _, record in offers if record.name.normalized == node.name]
            newer = [r for r in records if newer_spec.matches(r) and not r.version.is_dev]
            if newer:
                record = max(newer, key=lambda record: record.version)
                found[node] = Newest(str(record.version), record=record)
        return found

    def reasons_against(self, node: Node, newest: Newest, versions: dict[str, str]) -> list[Reason]:
        """Return the reasons, at least one, why a package can't have its `newest` version.

        `versions` are those that PyPI's packages would have once they had moved as far as they can.
        """
        known = self.reasons.of(node)
        if newest.record:
            held = [
                reason
                for reason in known
                if reason.allowed
                and not conda.parse_spec(f"{node.name} {reason.allowed}").matches(newest.record)
            ]
            return held or [Reason("other", "its newer builds don't fit the other packages")]

        # A dependant may move too, so its present bound proves nothing: uv is asked about those.
        held = [
            reason
            for reason in known
            if reason.kind != "dependency" and not allows(reason.allowed, newest.version)
        ]
        if newest.published > self.plan.request.as_of:
            held += [reason for reason in known if reason.kind == "date"]
        if all(reason.kind == "cap" for reason in held):
            held += self._clashes(node, versions)
        return held or [Reason("other", "its newer versions don't fit the other packages")]

    def _clashes(self, node: Node, versions: dict[str, str]) -> list[Reason]:
        """Ask uv for a newer version of a package than `versions` has, and return its objections.

        The others are held at `versions`. Only what the package needs may move with it, so that
        uv's account has no detours.
        """
        name = node.name

        def about_others(lines: Sequence[str]) -> list[str]:
            """Return the requirement lines that are for any other package than this one."""
            return [line for line in lines if uv_resolving.name_of(line) != name]

        problem = self._problem()
        pins = [f"{other}=={version}" for other, version in versions.items()]
        may_move = {each.name for each in reachable([node]) - reachable([node], invert=True)}
        wheels_only = set(problem.wheels_only)
        if node.package.is_wheel:
            wheels_only.add(name)
        problem = replace(
            problem,
            requirements=[*about_others(problem.requirements), f"{name}>{versions[name]}"],
            constraints=about_others(problem.constraints),
            held=[pin for pin in about_others(pins) if uv_resolving.name_of(pin) not in may_move],
            preferred=pins,
            wheels_only=wheels_only,
            as_of="",
        )

        try:
            uv_resolving.resolve(problem)
        except UvFailure as failure:
            if failure.code not in ("unsolvable", "build-failed"):
                raise
            return _reasons_in(failure, node, versions)
        return []


def _reasons_in(failure: UvFailure, node: Node, versions: dict[str, str]) -> list[Reason]:
    """Return what uv's account says holds a package back, with one reason for each package.

    That is a dependant's bound on it, or what its own newer versions need. `versions` are those
    that the packages were held at.
    """
    name = node.name
    # uv also says "depends on" of what it concludes about packages further up.
    dependants = {each.name for each in node.needed_by if each.name in versions}

    found: dict[str, Reason] = {}
    for by, needed, allowed in _DEPENDS.findall(_NOISE.sub("", failure.conflict)):
        allowed = allowed.rstrip(",.")
        if needed == name and by in dependants:
            text = f"{by} {versions[by]} needs {name}{allowed}"
            found.setdefault(by, Reason("dependency", text, allowed, by))
        elif by == name:  # uv starts with its oldest version, which needs the least
            found.setdefault(by, Reason("other", f"its newer versions need {needed}{allowed}"))

    if not found and "wheel" in failure.conflict:
        return [Reason("other", "its newer versions have no wheel for this Python and platform")]
    return list(found.values())


def is_newer_than_locked(node: Node, version: str) -> bool:
    """Whether `version` is newer than a package's locked one.

    conda's versions needn't follow PEP 440, so only their numbers are compared. One that differs
    in its letters alone counts as newer.
    """
    if not node.is_conda:
        return Version(version) > Version(node.version)
    return version_key(version) >= version_key(node.version) and version != node.version
