"""Solving one platform's conda packages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from provisioner.catalog.platforms import platforms
from provisioner.catalog.releases import version_key
from provisioner.catalog.stacks import sources
from provisioner.engines import channels, conda
from provisioner.errors import PackageError, ProvisionError
from provisioner.locking.model import Package
from provisioner.planning.plan import Plan, Target
from provisioner.problems import Edit, Fix
from provisioner.project.requirements import conda_name_of

BASE_CHANNEL = "conda-forge"
Offers = list[tuple[str, conda.Record]]  # each record with its channel


class CondaClash(ProvisionError):
    def __init__(self, conflict: conda.Unsolvable, message: str, fix: str) -> None:
        super().__init__("unsolvable", message, fix)
        self.names = conflict.uninstallable


def channel_names(plan: Plan) -> list[str]:
    named = [spec.channel for spec in plan.request.conda_requirements if spec.channel]
    return list(dict.fromkeys([BASE_CHANNEL, *plan.request.channels, *named]))


class CondaSolver:
    """Reads the channels once, and can then solve many times."""

    def __init__(
        self, plan: Plan, target: Target, root: Path, preferences: dict[str, str], offline: bool
    ) -> None:
        """`preferences` maps a name to the "version build" that is kept if it can be."""
        self.plan, self.target, self.preferences = plan, target, preferences
        wanted = plan.request.conda_requirements
        self.specs = [*target.conda_specs, *(spec.spec for spec in wanted)]
        if target.source == "conda":
            self.specs.append("cudnn")
        self.constraints = [f"{cap.package} {cap.allowed}" for cap in target.caps]
        self.channels = [channels.canonical_url(name, root) for name in channel_names(plan)]
        names = sorted(set(map(conda_name_of, self.specs)))
        self.offers: dict[str, dict[str, list[conda.Record]]] = defaultdict(dict)
        offered = channels.candidates(self.channels, target.platform, names, offline=offline)
        for url, record in offered:
            self.offers[record.name.normalized].setdefault(url, []).append(record)
        for spec in (spec for spec in wanted if spec.channel):
            url, name = channels.canonical_url(spec.channel, root), spec.name
            self.offers[name] = {url: self.offers[name].get(url, [])}

    def solve(self, glibc: str, extra_constraints: list[str]) -> list[Package]:
        virtual = _virtual(self.target.platform, glibc)
        constraints = self.constraints + extra_constraints
        conflicts = []
        for offers in self._selections():
            candidates = [record for _, record in offers]
            kept = {r.name.normalized: r for r in candidates if self._is_preferred(r)}
            try:
                solved = conda.solve(self.specs, constraints, candidates, [*kept.values()], virtual)
            except conda.Unsolvable as conflict:
                conflicts.append(conflict)
                continue
            channel_of = {record.url: url for url, record in offers}
            return [_package(record, channel_of[record.url]) for record in solved]
        raise self._conflict(conflicts[0])

    def _is_preferred(self, record: conda.Record) -> bool:
        return self.preferences.get(record.name.normalized) == f"{record.version} {record.build}"

    def _selections(self) -> Iterator[Offers]:
        """The sets of candidates to try, best first."""
        matching = {name: self._matching(name) for name in self.offers}
        for spec in self.specs:
            if not matching.get(conda_name_of(spec)):
                raise self._unavailable(spec)
        cudnn_choices = self._cudnn_choices(matching.pop("cudnn", []))
        # Each package from the first channel that has it; failing that, from any.
        strict = [o for offers in matching.values() for o in offers if o[0] == offers[0][0]]
        mixed = [offer for offers in matching.values() for offer in offers]
        for others in (strict, mixed) if len(mixed) > len(strict) else (strict,):
            for cudnn in cudnn_choices:
                yield others + cudnn

    def _matching(self, name: str) -> Offers:
        """A package's records that the specs allow, in the order of the channels."""
        texts = self.specs + self.constraints
        specs = [conda.parse_spec(text) for text in texts if conda_name_of(text) == name]
        return [
            (url, record)
            for url in self.channels
            for record in self.offers[name].get(url, [])
            if all(spec.matches(record) for spec in specs)
            and (name != "python" or _is_usual_python(record))
        ]

    def _cudnn_choices(self, offers: Offers) -> list[Offers]:
        """From the stack's cuDNN upwards: the lowest was tested, and supports the most GPUs."""
        by_minor = defaultdict(list)
        for url, record in offers:
            minor = version_key(str(record.version))[:2]
            by_minor[minor, self.channels.index(url)].append((url, record))
        planned = version_key(self.target.stack.cudnn if self.target.stack else "")
        choices = [by_minor[key] for key in sorted(by_minor, key=lambda k: (k[0] < planned, k))]
        choices.sort(key=lambda choice: not any(self._is_preferred(r) for _, r in choice))
        return choices or [[]]

    def _unavailable(self, spec: str) -> ProvisionError:
        name = conda_name_of(spec)
        records = [record for offered in self.offers[name].values() for record in offered]
        versions = sorted({str(record.version) for record in records}, key=version_key)
        bounds = [c for c in self.constraints if conda_name_of(c) == name]
        theirs = any(name == asked.name for asked in self.plan.request.conda_requirements)
        is_library = self.target.stack and spec in (*self.target.stack.conda, "cudnn")
        check = "Check its name and version. " if theirs else ""
        fixes = [Fix(f"{check}Add a channel that has it with --channel.")]
        if is_library and not theirs and "pip" in sources(self.plan.release):
            from_pip = Edit(add={"sources": {self.target.platform: "pip"}})
            fixes.insert(0, Fix("Use NVIDIA's wheels", from_pip))
        elif is_library and not theirs:
            fixes.append(Fix("Or name your own toolkit with --cuda-dir."))
        return PackageError(
            "package-unavailable",
            f"No conda package matches {' and '.join([spec, *bounds])} for {self.target.platform} "
            f"in {', '.join(channel_names(self.plan))}."
            + (f" The versions there include {', '.join(versions[-8:])}." if versions else ""),
            *fixes,
            package=name,
            version=exact[1] if (exact := re.fullmatch(r"[\w.-]+ *==? *([\w.]+)", spec)) else "",
        )

    def _conflict(self, conflict: conda.Unsolvable) -> ProvisionError:
        request = self.plan.request
        ours = "NVIDIA's libraries" if self.target.source == "conda" else "pip"
        asked = ", ".join(request.conda_requirements) or ours
        account = [f"  {line[:160]}" for line in str(conflict).splitlines()[:14]]
        return CondaClash(
            conflict,
            f"conda can't supply {asked} together with Python {request.python} and TensorFlow "
            f"{self.plan.tensorflow} on {self.target.platform}:\n" + "\n".join(account),
            "Loosen the version, take the package from PyPI instead, or choose another --python.",
        )


def _is_usual_python(record: conda.Record) -> bool:
    """TensorFlow has wheels for neither PyPy, GraalPy nor debug or free-threaded builds."""
    return not re.search(r"pypy|graalpy|debug|cp\d+t$", str(record.build))


def solve_alone(platform: str, spec: str, glibc: str) -> list[Package]:
    """A package of conda-forge's with all that it needs, for no environment of the user's."""
    channel = channels.canonical_url(BASE_CHANNEL, Path())
    offers = channels.candidates([channel], platform, [conda_name_of(spec)], offline=False)
    try:
        solved = conda.solve([spec], [], [r for _, r in offers], [], _virtual(platform, glibc))
    except conda.Unsolvable as conflict:
        message = f"{channels.mirrored(channel)} has no {spec} for {platform}: {conflict}"
        raise ProvisionError("package-unavailable", message, "Check the mirror.") from conflict
    return [_package(record, channel) for record in solved]


def _virtual(platform: str, glibc: str) -> dict[str, str]:
    rows = platforms()[platform].virtual.items()
    return {name: version.format(glibc=glibc) for name, version in rows}


def _package(record: conda.Record, channel: str) -> Package:
    if not (record.sha256 and record.md5):
        raise ProvisionError(
            "package-unavailable",
            f"{channel} gives no sha256 and md5 for {record.file_name}, so it can't be locked.",
            "Index the channel again with a current tool.",
        )
    dependencies: dict[str, str] = {}
    for spec in record.depends:
        name = conda_name_of(spec)
        dependencies.setdefault(name, spec[len(name) :].strip())
    return Package(
        "conda",
        record.name.normalized,
        str(record.version),
        f"{channel}/{record.subdir}/{record.file_name}",
        record.sha256.hex(),
        record.md5.hex(),
        dependencies,
        record.size or 0,
    )
