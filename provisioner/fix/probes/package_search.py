"""Searching a package's versions, or the Pythons, with a probe as the judge."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from packaging.version import Version

from provisioner.catalog.modules import rivals_of
from provisioner.engines.index import published
from provisioner.fix.change import Change, explained
from provisioner.fix.missing_names import MissingName
from provisioner.fix.probes.probe import NameProbe
from provisioner.fix.probes.runner import ProbeRunner
from provisioner.fix.pythons import pythons_beside
from provisioner.fix.release_options import ReleaseOptions
from provisioner.fix.search import Effort, Verdict, nearest, nearest_version
from provisioner.fix.versions import Versions
from provisioner.planning.plan import BOOTSTRAP
from provisioner.problems import Edit, adding
from provisioner.project.edits import joined

Sides = tuple[bool, ...]  # for each search in turn, whether it is among the newer versions
OLDER_FIRST, NEWER_FIRST, ONLY_NEWER = (False, True), (True, False), (True,)


class PackageSearch:
    def __init__(self, probes: ProbeRunner, releases: ReleaseOptions) -> None:
        self._probes, self._releases, self._environment = probes, releases, probes.environment

    def attributed(self, name: MissingName) -> MissingName:
        """With the owner of the class or method, and a probe that imports nothing else."""
        if name.owner:
            return name
        environment, imports = self._environment, name.probe.imports
        owners = {each: environment.owner_of_module(each[0]) for each in imports}
        is_heavy = {e: o == "keras" or environment.is_tensorflows(o) for e, o in owners.items()}
        light = tuple(each for each in imports if not is_heavy[each])
        for tried in dict.fromkeys(filter(None, [light, imports])):
            modules = self._probes.baseline(replace(name.probe, imports=tried)).modules
            tops = {module.partition(".")[0] for module, _ in tried}  # what the file imports first
            for module in sorted(modules, key=lambda each: each.partition(".")[0] not in tops):
                top, owner = module.partition(".")[0], environment.owner_of_module(module)
                # A class of the same name may be loaded by the way, as setuptools' are.
                if owner and (top in tops or (tried == imports and owner not in BOOTSTRAP)):
                    same = [each for each in tried if owners[each] == owner]
                    needed = (*(same or tried), (module, name.probe.holder or "*"))
                    probe = replace(name.probe, imports=needed, tops=(top,))
                    return name._replace(owner=owner, probe=probe)
        return name

    def of_package(
        self, package: str, probe: NameProbe, sides: Sides = OLDER_FIRST, *, thorough: bool = False
    ) -> Iterator[Change]:
        """Its nearest version that passes, among those that this environment can take."""
        if not self._is_at_fault(package, probe):
            return
        versions = Versions(self._environment, package)
        judge = cache(lambda version: self._verdict(probe, package, version))
        for newer in sides:
            options = versions.within_reach(newer=newer)
            if found := nearest_version(
                options, judge, Effort.THOROUGH if thorough else Effort.USUAL
            ):
                bound = versions.at_most(found)
                if newer:
                    window = options[options.index(found) :][::-1]
                    last = (
                        None
                        if judge(window[0]).is_cure
                        else nearest_version(window, judge) or found
                    )
                    bound = versions.between(found, last)
                yield explained(versions.change(bound, found).edit)
                return

    def of_package_elsewhere(self, package: str, probe: NameProbe) -> Iterator[Change]:
        """A version that only another Python or another TensorFlow can have."""
        own = (
            each for each in probe.imports if self._environment.owner_of_module(each[0]) == package
        )
        probe = replace(probe, imports=tuple(own))
        if not (probe.imports and self._is_at_fault(package, probe)):
            return
        versions = Versions(self._environment, package)

        def judge(version: Version) -> Verdict:
            return self._verdict(probe, package, version, versions.pythons_for(version)[0])

        for newer in (False, True):
            if found := nearest_version(versions.beyond_reach(newer=newer), judge):
                bound = versions.between(found) if newer else versions.at_most(found)
                for edit in self._releases.to_python(
                    versions.pythons_for(found), f"{package}=={found}"
                ):
                    yield explained(joined(edit, versions.change(bound, found).edit))
                return

    def of_rival(self, package: str, probe: NameProbe) -> Iterator[Change]:
        """Another distribution of the same module, such as OpenCV's without a display."""
        environment = self._environment
        version = Versions(environment, package).installed
        for rival in rivals_of(package):
            is_there = rival not in environment.installed and version in published(rival)
            if is_there and self._verdict(probe, rival, version).is_cure:
                edit = adding(rival)._replace(drop=(package,))
                if package not in environment.request.package_names:
                    never = Edit(add={"overrides": (f"{package}; python_version < '0'",)})
                    edit = joined(edit, never)
                yield explained(edit)
                return

    def of_python(self, probe: NameProbe) -> Iterator[Change]:
        def judge(python: str) -> Verdict:
            if not (answer := self._probes.ask_python(probe, python)):
                return Verdict.UNUSABLE
            return Verdict.PASSES if answer.score and not answer.error else Verdict.SAME

        if self._probes.baseline(probe).score:
            return
        for side in pythons_beside(self._environment.python_version):
            if found := nearest(side, judge):
                yield from map(explained, self._releases.to_python(side[side.index(found) :]))
                return

    def _verdict(
        self, probe: NameProbe, package: str, version: Version, python: str = ""
    ) -> Verdict:
        answer, baseline = (
            self._probes.ask(probe, package, version, python),
            self._probes.baseline(probe),
        )
        if answer.score > baseline.score and not answer.error:
            return Verdict.PASSES
        is_same = answer.lacks_only_the_name or answer.error == baseline.error
        return Verdict.SAME if is_same else Verdict.UNUSABLE

    def _is_at_fault(self, package: str, probe: NameProbe) -> bool:
        """The probe must fail here as the program did, in a package that has other versions."""
        is_keras_3 = package == "keras" and self._environment.has_keras_3
        if not (is_keras_3 or self._environment.has_other_versions(package)):
            return False
        return not self._probes.baseline(probe).score or (probe.kind == "call" and not probe.path)
