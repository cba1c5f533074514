"""Asking a probe about another version of a package, or of Python. The environment is only read."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.companions import EARLIEST_DATES, NEVER_BUILT
from provisioner.engines import uv_installing, uv_resolving
from provisioner.engines.uv_failures import UvFailure
from provisioner.engines.uv_resolving import NO_DATE, Resolution
from provisioner.errors import tolerating
from provisioner.fix.environment import Environment
from provisioner.fix.probes.probe import Answer, NameProbe, mentions
from provisioner.fix.pythons import bare_python, interpreter_for
from provisioner.locking.pypi_versions import versions_in
from provisioner.reporting import Reporter
from provisioner.system.cache import scratch_folder

_SAYS_NOTHING = ("unsolvable", "build-failed", "uv-failed", "package-unavailable")
_NOT_INSTALLED = Answer(error="it can't be installed")


class ProbeRunner:
    """Each other version gets a scratch folder, which comes before the environment's packages."""

    def __init__(self, environment: Environment, scratch: Path, reporter: Reporter) -> None:
        self.environment, self._scratch, self._reporter = environment, scratch, reporter
        self._baselines: dict[NameProbe, Answer] = {}
        self._of_pythons: dict[tuple[NameProbe, str], Answer] = {}

    def baseline(self, probe: NameProbe) -> Answer:
        """The answer of what is installed."""
        if probe not in self._baselines:
            self._baselines[probe] = probe.ask(self.environment.python)
        return self._baselines[probe]

    def ask(self, probe: NameProbe, package: str, version: Version, python: str = "") -> Answer:
        """With `python`, in that Python with only the package and what it needs."""
        pin = f"{package}=={version}"
        label = f"{pin} on Python {python}" if python else pin
        with self._announced(label), tolerating(*_SAYS_NOTHING):
            if self._never_mentions(probe, package, pin, python):
                return Answer()
            answer = _NOT_INSTALLED
            for dated in (bool(python), not python):
                # An old version often fails only beside today's NumPy.
                answer = self._ask_beside(probe, pin, python, dated) or answer
                if answer.lacks_only_the_name or answer.error == self.baseline(probe).error:
                    break
            return answer
        return _NOT_INSTALLED

    def ask_python(self, probe: NameProbe, python: str) -> Answer | None:
        """None if that Python can't be had."""
        if (probe, python) not in self._of_pythons:
            with self._announced(f"Python {python}"), tolerating(*_SAYS_NOTHING):
                self._of_pythons[probe, python] = probe.ask(self._python(python))
        return self._of_pythons.get((probe, python))

    def pythons_failing(self, probe: NameProbe) -> list[str]:
        """Of those that have been asked."""
        answers = self._of_pythons.items()
        return [python for (asked, python), a in answers if asked == probe and not a.score]

    @contextmanager
    def unpacked(self, pin: str, python: str = "", *, wheel_only: bool = False) -> Iterator[Path]:
        """The files of one distribution."""
        with scratch_folder() as folder:
            interpreter = interpreter_for(python or self.environment.python_version)
            uv_installing.unpack([pin], interpreter, folder, wheels_only=wheel_only)
            yield folder

    def _day_of(self, pin: str, python: str = "") -> str:
        """When its last file came out, if the index says: wheels for a new Python come later."""
        with suppress(UvFailure):
            interpreter = interpreter_for(python or self.environment.python_version)
            entries = uv_resolving.pylock_entries([pin], interpreter)
            files = [f for each in entries for f in each.get("wheels") or [each.get("sdist", {})]]
            return max(
                (str(f["upload-time"].date()) for f in files if "upload-time" in f), default=""
            )
        return ""

    def _never_mentions(self, probe: NameProbe, package: str, pin: str, python: str) -> bool:
        """Reading a wheel takes a tenth of the time that importing it does."""
        imported = (self.environment.owner_of_module(module) for module, _ in probe.imports)
        if probe.word and package in imported and self.baseline(probe).lacks_only_the_name:
            with suppress(UvFailure), self.unpacked(pin, python, wheel_only=True) as folder:
                return not mentions(probe.word, folder.rglob("*"))
        return False

    def _ask_beside(self, probe: NameProbe, pin: str, python: str, dated: bool) -> Answer | None:
        held = {} if python else {n: each.version for n, each in self.environment.installed.items()}
        bounds = {} if python else self.environment.bounds
        problem = Resolution(
            [pin],
            interpreter_for(python or self.environment.python_version),
            constraints=[f"{name}{allowed}" for name, allowed in bounds.items()],
            excluded=DISTRIBUTIONS,
            preferred=[] if dated else [f"{name}=={version}" for name, version in held.items()],
            wheels_only=NEVER_BUILT,
        )
        if dated:
            if not (day := self._day_of(pin, python)):
                return None
            dates = {name: max(str(first), day) for name, first in EARLIEST_DATES.items()}
            dates |= {uv_resolving.name_of(pin): NO_DATE}
            problem = replace(problem, as_of=day, dates=dates)
        try:
            pins = versions_in(uv_resolving.resolve(problem))
        except UvFailure as failure:
            if failure.code != "unsolvable":
                raise
            return None
        lines = [f"{n}=={version}" for n, version in pins.items() if held.get(n) != version]
        interpreter = self._python(python) if python else self.environment.python
        with scratch_folder() as folder:
            uv_installing.install_into(lines, interpreter, folder)
            return probe.ask(interpreter, [folder])

    def _python(self, minor: str) -> Path:
        return bare_python(minor, self._scratch / minor, self._reporter)

    @contextmanager
    def _announced(self, what: str) -> Iterator[None]:
        self._reporter.progress(what, "probing")
        try:
            yield
        finally:
            self._reporter.finish(what)
