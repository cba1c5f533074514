"""Why a package is in the lock, and what limits its version. Nothing here needs the network."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from typing import Literal, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from provisioner.catalog import companions
from provisioner.catalog.names import canonical
from provisioner.catalog.pins import pins_for
from provisioner.catalog.platforms import platforms
from provisioner.errors import ProvisionError
from provisioner.locking.graph import Graph, Node
from provisioner.planning.plan import Plan
from provisioner.project.comments import FixComment
from provisioner.project.requirements import CondaSpec, Requirement
from provisioner.python_env.distributions import Distribution

Kind = Literal["request", "fix", "release", "dependency", "cap", "date", "verified", "other"]


class Reason(NamedTuple):
    kind: Kind
    text: str
    allowed: str = ""  # the versions that it leaves, in the package's own manager's syntax
    by: str = ""  # the package that needs it


class Reasons:
    def __init__(
        self,
        graph: Graph,
        plan: Plan,
        comments: Sequence[FixComment] = (),
        installed: dict[str, Distribution] | None = None,
    ) -> None:
        """The lock doesn't hold the bounds of PyPI's dependencies; `installed` packages do."""
        self.graph, self.plan, self.request = graph, plan, plan.request
        self.comments, self.installed = comments, installed or {}
        self.target = plan.targets[graph.locked.platform]
        self.markers = platforms()[self.target.platform].marker_values(plan.request.python)
        self.asked: dict[Node, list[Reason]] = {}
        for node, reason in (*self._from_request(), *self._from_release()):
            if node:
                self.asked.setdefault(node, []).append(reason)

    def of(self, node: Node) -> list[Reason]:
        """What the user wrote comes first."""
        return [
            *self.asked.get(node, ()),
            *self._overrides(node),
            *self._caps(node),
            *self._dependants(node),
            *self._preferences(node),
        ]

    def _from_request(self) -> Iterator[tuple[Node | None, Reason]]:
        graph, request = self.graph, self.request
        for node, key in ((graph.tensorflow, "tensorflow"), (graph.conda["python"], "python")):
            value = getattr(request, key)
            allowed = f"{value}.*" if key == "python" else ""
            yield node, Reason("request", f'provision.toml has {key} = "{value}"', allowed)
            yield from ((node, reason) for reason in self._fixes(key))
        yield from ((graph.tensorflow, reason) for reason in self._fixes("compat"))
        for each in request.requirements:
            if each.applies(self.markers):
                asks = Reason("request", f"provision.toml asks for {each}", _versions(each))
                reasons = (asks, *self._fixes("requirements", each))
                yield from ((graph.meeting(each), reason) for reason in reasons)
        for spec in request.conda_requirements:
            asks = Reason("request", f"provision.toml asks conda for {spec}", spec.versions)
            reasons = (asks, *self._fixes("conda-requirements", spec))
            yield from ((graph.conda.get(spec.name), reason) for reason in reasons)

    def _fixes(self, key: str, item: str = "") -> Iterator[Reason]:
        for each in self.comments:
            if each.key == key and item in ("", each.value):
                what = item or f'{key} = "{each.value}"'
                yield Reason("fix", f"`provision fix` chose {what} after: {each.reason}")

    def _from_release(self) -> Iterator[tuple[Node | None, Reason]]:
        target, lead = self.target, f"TensorFlow {self.plan.release.minor} comes with"
        for each in target.stack_requirements:
            yield self.graph.meeting(each), Reason("release", f"{lead} {each}", _versions(each))
        specs = [*target.conda_specs, "cudnn"] if target.source == "conda" else target.conda_specs
        for spec in map(CondaSpec, specs):
            node = self.graph.conda.get(spec.name) or self.graph.distributions.get(spec.name)
            if spec.name != "python":
                yield node, Reason("release", f"{lead} {spec}", spec.versions)

    def _overrides(self, node: Node) -> Iterator[Reason]:
        for each in self.request.overrides:
            if self.graph.meeting(each) is node and each.applies(self.markers):
                text = f"provision.toml overrides every requirement on it with {each}"
                yield Reason("request", text, _versions(each))
                yield from self._fixes("overrides", each)

    def _caps(self, node: Node) -> Iterator[Reason]:
        release, name = f"TensorFlow {self.plan.release.minor}", self._name_on_pypi(node)
        for cap in self.target.caps:
            if cap.package in (node.name, name):
                yield Reason(
                    "cap", f"{release} limits it to {cap.allowed}: {cap.reason}", cap.allowed
                )
        if name in map(canonical, self.request.ignore_caps):
            yield Reason("request", "provision.toml lifts its limit, with ignore-caps")
        bounds = {f"the newest that were made for {release}": self._ceiling(name)}
        for other in node.needed_by:
            for bound in map(Requirement, companions.partners_of(other.name, other.version)):
                if bound.name == name:
                    bounds[f"which {other} needs and doesn't declare"] = _versions(bound)
        for why, allowed in bounds.items():
            # The lock gives such a bound up if it can't be met.
            if allowed and allows(allowed, node.version):
                yield Reason("cap", f"it is kept to {allowed}, {why}", allowed)

    def _ceiling(self, name: str) -> str:
        return companions.add_on_ceilings(self.plan.release.minor).get(name, "")

    def _name_on_pypi(self, node: Node) -> str:
        return next((n for n, each in self.graph.distributions.items() if each is node), node.name)

    def _dependants(self, node: Node) -> Iterator[Reason]:
        for other, versions in node.needed_by.items():
            versions = versions or self._declared(other, self._name_on_pypi(node))
            gap = " " if other.is_conda else ""
            text = f"{other} needs {f'{node.name}{gap}{versions}' if versions else 'it'}"
            yield Reason("dependency", text, versions, other.name)

    def _declared(self, dependant: Node, name: str) -> str:
        found = self.installed.get(dependant.name)
        if dependant.is_conda or not found or found.version != dependant.version:
            return ""
        plain, with_extras = [], []
        for text in metadata.PathDistribution(found.info).requires or ():
            with suppress(ProvisionError):
                if (each := Requirement(text)).name != name:
                    continue
                if each.applies(self.markers | {"extra": ""}):
                    plain.append(_versions(each))
                elif "extra" in text.partition(";")[2]:
                    with_extras.append(_versions(each))
        # The lock doesn't say which extra brought it, so theirs count only if they agree.
        return ",".join(filter(None, plain or with_extras[: len(set(with_extras)) == 1]))

    def _preferences(self, node: Node) -> Iterator[Reason]:
        pins, request = pins_for(self.plan.release.minor, self.target.platform), self.request
        if node.is_conda:
            is_verified = pins.conda.get(node.name) == f"{node.version} {node.package.build}"
        else:
            is_verified = not request.as_of and pins.pip.get(node.name) == node.version
        if is_verified:
            text = f"this version was verified with TensorFlow {self.plan.release.minor}"
            yield Reason("verified", text)
        asked = self.asked.get(node, ())
        is_exact = any(each.allowed.startswith("==") and "*" not in each.allowed for each in asked)
        is_undated = node.is_conda or node.package.direct or node is self.graph.tensorflow
        if request.as_of and not (is_undated or is_exact or "release" in (r.kind for r in asked)):
            yield Reason("date", f"provision.toml takes packages as of {request.as_of}")


def allows(versions: str, version: str) -> bool:
    """For PyPI's syntax. What can't be read rules nothing out."""
    with suppress(InvalidSpecifier, ValueError):
        return SpecifierSet(versions).contains(version, prereleases=True)
    return True


def _versions(requirement: Requirement) -> str:
    return str(requirement.parsed.specifier) if requirement.parsed else ""
