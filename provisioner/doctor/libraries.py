"""NVIDIA's libraries: which copy of each loads, or why none does."""

import os
import re
from collections import defaultdict
from pathlib import Path

from provisioner.catalog import stacks
from provisioner.catalog.components import component, component_of
from provisioner.catalog.platforms import platforms
from provisioner.catalog.programs import TENSORFLOW, Needs, needs_of, programs
from provisioner.catalog.releases import Release
from provisioner.catalog.stacks import Stack
from provisioner.cuda.loader import Obstacle, copies_of, load_as_program, obstacles_to, search_path
from provisioner.cuda.probe import Loaded
from provisioner.cuda.toolkit import files_matching, find_toolkit
from provisioner.cuda.verdict import displaces, stack_seen
from provisioner.doctor.installed import PROGRAM, binary_in
from provisioner.doctor.report import DoctorReport, DoctorSubject, ProgramSubject
from provisioner.failure.rules.fixes import written
from provisioner.failure.rules.rulebook import rules
from provisioner.problems import Fix, Problem


class LibraryCheck:
    """The environment's own copies lie below `roots`. `opener` is the binary that asks for them."""

    def __init__(
        self, subject: ProgramSubject, needs: Needs, opener: Path | None, roots: list[Path]
    ) -> None:
        self.subject, self.environment, self.needs = subject, subject.environment, needs
        self.opener, self.roots, self.own = opener, roots, find_toolkit(needs, roots).libraries
        self.verdict = load_as_program(self.environment, needs, opener)
        self.loaded, self.cudnn = self.verdict.loaded, self.verdict.cudnn
        self.hooked = {path.name: path for path in self.environment.hook_libraries or ()}

    def findings(self) -> list[Problem]:
        found = []
        for library in self.loaded:
            found += self._unloadable(library) if library.error else self._wrong(library)
        return found + self._lacking_later()

    def describe(self, report: DoctorReport, topic: str = "Libraries") -> list[dict[str, object]]:
        """Adds rows to the report, and returns the same for JSON."""
        by_place = defaultdict(list)
        parts = [each for each in self.loaded if each.name not in self.needs.libraries]
        for library in self.loaded:
            if library.name in self.needs.libraries:
                name = f"{component(library.name)} {library.version}".strip()
                if library is self.cudnn and parts:
                    name += f" with {sum(not part.error for part in parts)} of {len(parts)} parts"
                by_place[self._place(library)].append(name)
        for place, names in by_place.items():
            report.row(topic, f"{place}: {', '.join(names)}")
        return [
            {key: getattr(each, key) or None for key in ("name", "path", "version", "error")}
            for each in self.loaded
        ]

    def _place(self, library: Loaded) -> str:
        folder = Path(os.path.normpath(library.path)).parent
        folder = folder.parent.parent if folder.parent.parent.name == "nvidia" else folder
        if folder == self.environment.site_packages / "nvidia":
            return "from NVIDIA's wheels"
        return f"from {self.subject.shown(folder)}" if library.path else "not loaded"

    def _asker(self, name: str) -> Path | None:
        is_part = name in self.needs.parts and self.cudnn.path
        return Path(self.cudnn.path) if is_part else self.opener

    def _unloadable(self, library: Loaded) -> list[Problem]:
        name, fault = library.name, self.subject.fault
        if not re.search(r"\.(so|dll)\b", name):  # the probe ended outside any library
            return [fault("environment-broken", f"No library can be loaded: {library.error}")]
        copies = copies_of(name, self.environment, self._asker(name))
        hidden = self._hidden(name, copies[0]) if copies else []
        obstacle = next(obstacles_to(name, self.environment, self._asker(name), None, set()), None)
        if obstacle and not (obstacle.needed_by or obstacle.found):
            return [self._absent(name)]
        # Linux names the missing file itself, and may know folders that we don't.
        if obstacle and (os.name == "nt" or obstacle.found or obstacle.name in library.error):
            return [*hidden, finding_about(obstacle, self.subject)]
        explained = [f for f in self.subject.explained(library.error) if f.details.certain]
        message = f"{copies[0] if copies else name} doesn't load: {library.error}"
        return hidden + (explained or [fault("library-missing", message, library=name)])

    def _absent(self, name: str) -> Problem:
        cause, package, shown = "library-missing", "", self.subject.shown
        pattern = platforms()[self.needs.platform].library.format(name=component(name), version="*")
        searched = search_path(self.environment, self._asker(name))
        if name in self.own:
            label = programs()[self.subject.about.program or TENSORFLOW].label
            ending = f". It is in {shown(self.own[name].parent)}, where {label} doesn't look."
        elif others := files_matching(self.roots, pattern):
            ending = f", and the environment has {shown(others[0])} instead."
            if name == self.needs.cudnn_file:
                cause, package = "cudnn-mismatch", self._cudnn_wheel(others[0])
        elif rival := next((path for folder in searched for path in folder.glob(pattern)), None):
            ending = f", and the toolkit in {rival.parent} has {rival.name} instead."
        else:
            ending = ", which is nowhere it looks."
        message = f"{self.needs.who} needs {name}{ending}"
        return self.subject.fault(cause, message, library=name, package=package)

    def _cudnn_wheel(self, path: Path) -> str:
        wheels = list(filter(component_of(path.name).is_in, self.environment.distributions))
        return wheels[0] if wheels and "nvidia" in path.parts[-4:] else ""

    def _wrong(self, library: Loaded) -> list[Problem]:
        """What is amiss with a library that did load."""
        found = self._hidden(library.name, path := Path(library.path))
        package = self._cudnn_wheel(path) if library is self.cudnn else ""
        for cause, message, *_ in self.verdict.problems_of(library):
            found.append(self.subject.fault(cause, message, library=library.name, package=package))
        return found

    def _hidden(self, name: str, taken: Path) -> list[Problem]:
        """Another copy is no fault unless it hides one that was meant to load."""
        meant = self.hooked.get(name) or self.own.get(name)
        if not (meant and displaces(taken, meant, self.environment.prefix)):
            return []
        if not any(map(meant.samefile, copies_of(name, self.environment, self._asker(name)))):
            return []
        message = f"{taken} comes first, and hides {self.subject.shown(meant)}."
        # Only what is loaded before Python starts can win over the hook.
        fix = Fix(f"Stop loading the libraries in {taken.parent} first: see LD_PRELOAD.")
        fixes = [fix] if name in self.hooked else []
        return [self.subject.fault("library-shadowed", message, *fixes, library=name)]

    def _lacking_later(self) -> list[Problem]:
        files = [row.file(self.needs.platform) for row in self.verdict.opened_later]
        asker = Path(self.cudnn.path)
        found = (obstacles_to(name, self.environment, asker, asker, set()) for name in files)
        return [finding_about(each, self.subject) for obstacles in found for each in obstacles]


def check_tensorflows(subject: DoctorSubject, release: Release) -> LibraryCheck:
    environment, opener = subject.environment, binary_in(subject.tensorflow.folder, PROGRAM.opener)
    roots = environment.library_roots(subject.source or "pip")
    return LibraryCheck(subject, needs_of(release, environment.platform), opener, roots)


def stack_loaded(subject: DoctorSubject, release: Release, libraries: LibraryCheck) -> Stack:
    """The versions that load; for what doesn't, those that the remedy would bring."""
    source = subject.source or stacks.sources(release)[0]
    return stack_seen(stacks.stack_for(release, libraries.needs.platform, source), libraries.loaded)


def finding_about(obstacle: Obstacle, subject: ProgramSubject) -> Problem:
    name = obstacle.name
    needs = f"{subject.shown(obstacle.needed_by)} needs {name}" if obstacle.needed_by else ""
    if obstacle.found:
        kind = "damaged or cut short"
        if obstacle.architecture:
            kind = f"built for {obstacle.architecture}, not for 64-bit x86-64"
        message = f"{obstacle.found} is {kind}."
        if needs:
            message = f"{needs}, and {message}"
        return subject.fault("library-wrong-architecture", message, library=name)
    message = f"{needs}, which is missing."
    if rules()["msvc-library"].accepts({"library": name}):
        return subject.fault("msvc-runtime", message, written("msvc"), library=name)
    if rules()["driver-library"].accepts({"library": name}):
        fix = Fix("Install the NVIDIA driver.")
        return subject.fault("driver-missing", message, fix, library=name)
    return subject.fault("library-missing", message, library=name)
