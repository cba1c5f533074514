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
from provisioner.locking.pypi_side import PypiResolver
from provisioner.locking.reasons import Reason, Reasons, allows

_DEPENDS = re.compile(r"([\w.-]+)(?:[<>=]\S*)? depends? on ([\w.-]*\w)(\S*)")


class Newest(NamedTuple):
    version: str
    published: str = ""  # a date, where the index gives one
    record: conda.Record | None = None


class NewerVersions(PypiResolver):
    """It sets uv the problem that locking does, with one package made to move."""

    def __init__(self, reasons: Reasons, root: Path) -> None:
        locked = reasons.graph.locked
        commits = {package.requested: package for package in locked.packages if package.requested}
        super().__init__(reasons.plan, reasons.target, root, locked.python, locked.glibc, commits)
        self.reasons = reasons

    def newest(self, nodes: Sequence[Node]) -> dict[Node, Newest]:
        """For those that have a newer version: on PyPI, one for this Python and platform."""
        from_pypi = [node for node in nodes if not (node.is_conda or node.package.direct)]
        return self._on_pypi(from_pypi) | self._in_conda([n for n in nodes if n.is_conda])

    def _on_pypi(self, nodes: list[Node]) -> dict[Node, Newest]:
        try:
            entries = uv_resolving.pylock_entries([node.name for node in nodes], self.interpreter)
        except UvFailure as failure:  # a package may have left the index
            left = [node for node in nodes if node.name not in uv_resolving.names_in(failure)]
            if failure.code != "unsolvable" or len(left) == len(nodes):
                raise
            return self._on_pypi(left)
        found, by_name = {}, {node.name: node for node in nodes}
        for entry in entries:
            if Version(entry["version"]) > Version((node := by_name[entry["name"]]).version):
                files = [*entry.get("wheels", []), entry.get("sdist", {})]
                dates = (str(file["upload-time"])[:10] for file in files if "upload-time" in file)
                found[node] = Newest(entry["version"], min(dates, default=""))
        return found

    def _in_conda(self, nodes: list[Node]) -> dict[Node, Newest]:
        if not nodes:
            return {}
        urls = [channels.canonical_url(name, self.root) for name in channel_names(self.plan)]
        names, found = [node.name for node in nodes], {}
        offers = channels.candidates(urls, self.target.platform, names, offline=False)
        for node in nodes:
            later = conda.parse_spec(f"{node.name} >{node.version}")
            records = [record for _, record in offers if record.name.normalized == node.name]
            if records := [r for r in records if later.matches(r) and not r.version.is_dev]:
                record = max(records, key=lambda record: record.version)
                found[node] = Newest(str(record.version), record=record)
        return found

    def holding(self, node: Node, newest: Newest, versions: dict[str, str]) -> list[Reason]:
        """What rules `newest` out, once PyPI's packages have moved to `versions`."""
        known = self.reasons.of(node)
        if newest.record:
            bounds = ((r, conda.parse_spec(f"{node.name} {r.allowed}")) for r in known if r.allowed)
            held = [reason for reason, spec in bounds if not spec.matches(newest.record)]
            return held or [Reason("other", "its newer builds don't fit the other packages")]
        held = [
            r for r in known if r.kind != "dependency" and not allows(r.allowed, newest.version)
        ]
        dates = (reason for reason in known if reason.kind == "date")
        if newest.published > self.plan.request.as_of:
            held += dates
        if not any(reason.kind != "cap" for reason in held):
            held += self._clashes(node, versions)
        return held or [Reason("other", "its newer versions don't fit the other packages")]

    def _clashes(self, node: Node, versions: dict[str, str]) -> list[Reason]:
        """Only what it needs may move with it, so that uv's account has no detours."""
        problem, name = self._problem(), node.name

        def others(lines: Sequence[str]) -> list[str]:
            return [line for line in lines if uv_resolving.name_of(line) != name]

        pins = [f"{other}=={version}" for other, version in versions.items()]
        below = {each.name for each in reachable([node]) - reachable([node], invert=True)}
        problem = replace(
            problem,
            requirements=[*others(problem.requirements), f"{name}>{versions[name]}"],
            constraints=others(problem.constraints),
            held=[pin for pin in others(pins) if uv_resolving.name_of(pin) not in below],
            preferred=pins,
            wheels_only={*problem.wheels_only, name}
            if node.package.url.endswith(".whl")
            else {*problem.wheels_only},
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
    name, found = node.name, dict[str, Reason]()
    # uv also says "depends on" of what it concludes about packages further up.
    dependants = {each.name for each in node.needed_by} & versions.keys()
    text = re.sub(r"\{[^}]*\}|\[[\w,-]+\]|(all|one) of: |\.dev0", "", failure.conflict)
    for by, needed, allowed in _DEPENDS.findall(text):
        allowed = allowed.rstrip(",.")
        if needed == name and by in dependants:
            text = f"{by} {versions[by]} needs {name}{allowed}"
            found.setdefault(by, Reason("dependency", text, allowed, by))
        elif by == name:  # uv starts with its oldest version, which needs the least
            found.setdefault(by, Reason("other", f"its newer versions need {needed}{allowed}"))
    if not found and "wheel" in failure.conflict:
        return [Reason("other", "its newer versions have no wheel for this Python and platform")]
    return [*found.values()]


def is_newer(node: Node, version: str) -> bool:
    if not node.is_conda:
        return Version(version) > Version(node.version)
    return version_key(version) >= version_key(node.version) and version != node.version
