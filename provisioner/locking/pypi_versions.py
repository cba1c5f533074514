"""Choosing one platform's PyPI versions, round the packages that uv alone would stop at."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from provisioner.catalog import companions
from provisioner.engines import uv_resolving
from provisioner.engines.uv_failures import UvFailure
from provisioner.engines.uv_resolving import NO_DATE, Resolution

_MOST_REFUSED = 6
Pins = dict[str, list[str]]  # each pin, with the packages that need it


class NoWheel(Exception):
    """A package that conda may have needs a compiler if it comes from PyPI."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


class VersionChooser:
    def __init__(self, problem: Resolution, minor: str, has_dates: Callable[[], bool]) -> None:
        """`has_dates` tells whether the index says when its files were uploaded."""
        self.problem, self.has_dates = problem, has_dates
        self.wheels_only = set(problem.wheels_only)
        self.newer: dict[str, str] = {}  # the versions that had to be newer than the date
        self._undated: set[str] = set()
        self._unbuilt: set[str] = set()  # those of them that have no wheel of the time
        self._refused: list[str] = []  # leaves out the versions that didn't build
        # Bounds that the packages should have declared. One that can't be met is let go.
        self._advisable = [n + bound for n, bound in companions.add_on_ceilings(minor).items()]
        self._let_go: set[str] = set()

    def choose(self, preferred: Iterable[str], oldest: Collection[str] = ()) -> Pins:
        """The packages in `oldest` get their oldest version that fits, whatever the date."""
        self.problem = replace(self.problem, preferred=list(preferred))
        while True:
            pins = self._until_resolved(set(oldest))
            pins = self._oldest_that_fit(pins, set(oldest))
            versions = versions_in(pins).items()
            bounds = (bound for pin in versions for bound in companions.partners_of(*pin))
            if not (new := [b for b in bounds if b not in self._advisable and _breaks(pins, b)]):
                return pins
            self._advisable += new

    def advise(self, bounds: Iterable[str]) -> None:
        """They hold unless nothing can meet them, at any date."""
        self._advisable += bounds

    def compile(self, undated: Collection[str] = (), **changes: object) -> Pins:
        problem = self.problem
        advisable = [bound for bound in self._advisable if bound not in self._let_go]
        problem = replace(
            problem,
            constraints=[*problem.constraints, *advisable, *self._refused],
            wheels_only=self.wheels_only,
            dates=problem.dates | dict.fromkeys(undated, NO_DATE),
        )
        return uv_resolving.resolve(replace(problem, **changes))  # type: ignore[arg-type]

    def _until_resolved(self, undated: set[str]) -> Pins:
        unbuilt = None
        while True:
            try:
                return self.compile(self._undated | undated)
            except UvFailure as failure:
                # Reading a source package's dependencies can mean building it.
                if failure.unbuilt and failure.unbuilt not in self.wheels_only:
                    self.wheels_only.add(failure.unbuilt)
                    unbuilt = unbuilt or failure
                    self._look_later_for_wheel(failure.unbuilt)
                elif failure.code != "unsolvable":
                    raise
                elif not self._give_way(failure):
                    if not (unbuilt and failure.mentions(unbuilt.unbuilt)):
                        raise
                    return self._from_an_earlier_source(unbuilt, undated)

    def _from_an_earlier_source(self, failure: UvFailure, undated: set[str]) -> Pins:
        """For a package with no wheel at all: today's tools refuse some versions' setup.py."""
        name = failure.unbuilt
        if self.problem.as_of and len(self._refused) < _MOST_REFUSED:
            self._refused.append(f"{name}!={failure.unbuilt_version}")
            self.wheels_only.discard(name)
            self._undated.discard(name)
            self._unbuilt.discard(name)
            with suppress(UvFailure):
                return self._until_resolved(undated)
        raise failure from None

    def _look_later_for_wheel(self, name: str) -> None:
        """Or uv would take what needs it back by years, to a version that does without."""
        try:
            if self.problem.as_of:
                self.compile(requirements=[name])
        except UvFailure:
            self._lift_date({name})
            self._unbuilt.add(name)

    def _give_way(self, failure: UvFailure) -> bool:
        """Whether something that the request doesn't demand could be given up."""
        wheelless = uv_resolving.without_wheels(failure)
        for name in wheelless & self.problem.wheels_only & companions.COMPILED_IN_CONDA.keys():
            raise NoWheel(name)
        named = set(uv_resolving.names_in(failure))
        bounds = {b for b in self._advisable if uv_resolving.name_of(b) in named} - self._let_go
        if bounds:
            if not (self._lift_date(uv_resolving.too_new(failure)) or self._lift_all(named)):
                self._let_go |= bounds
            return True
        if self._lift_date(uv_resolving.too_new(failure) | wheelless):
            return True
        return self._lift_all(named)

    def _lift_date(self, names: set[str]) -> bool:
        if not self.problem.as_of or names <= self._undated:
            return False
        if not self._undated and not self.has_dates():
            self.problem = replace(self.problem, as_of="")
        self._undated |= names
        return True

    def _lift_all(self, named: set[str]) -> bool:
        """uv doesn't always tell that the date is to blame."""
        if self.problem.as_of:
            with suppress(UvFailure):
                undated = versions_in(self.compile(as_of=""))
                return self._lift_date(named) or self._lift_date(set(undated))
        return False

    def _oldest_that_fit(self, pins: Pins, asked: set[str]) -> Pins:
        if not self.problem.as_of:
            self._undated = set()
        doubtful = (self._undated - self._unbuilt) & versions_in(pins).keys()
        if len(self._undated) > 1:
            for name in sorted(doubtful):
                with suppress(UvFailure):
                    pins = self.compile((self._undated - {name}) | asked)
                    self._undated.remove(name)
        versions = versions_in(pins)
        # A version that is locked already stays.
        kept = {name for name in versions if f"{name}=={versions[name]}" in self.problem.preferred}
        if names := (self._undated | asked) & (versions.keys() - kept):
            with suppress(UvFailure):
                lowest = self._lowest(names, versions, self._undated | asked)
                held = [f"{name}=={lowest[name]}" for name in names]
                pins = self.compile(self._undated | asked, held=held)
        self.newer = {n: v for n, v in versions_in(pins).items() if n in self._undated - kept}
        return pins

    def _lowest(self, names: set[str], others: dict[str, str], undated: set[str]) -> dict[str, str]:
        """Wheels come first: an ancient source package rarely builds."""
        asked = {
            "requirements": [*self.problem.requirements, *sorted(names)],
            "held": [f"{name}=={version}" for name, version in others.items() if name not in names],
            "lowest": True,
        }
        try:
            return versions_in(self.compile(undated, **asked, wheels_only=self.wheels_only | names))
        except UvFailure:
            return versions_in(self.compile(undated, **asked))


def versions_in(pins: Iterable[str]) -> dict[str, str]:
    parts = (pin.partition("==") for pin in pins)
    return {name: version for name, _, version in parts if version and " " not in name}


def _breaks(pins: Pins, bound: str) -> bool:
    name = uv_resolving.name_of(bound)
    version = versions_in(pins).get(name)
    return bool(version and version not in SpecifierSet(bound.removeprefix(name)))
