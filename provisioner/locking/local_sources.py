"""Where the dependencies of the user's local packages come from, by their `[tool.uv.sources]`.

uv could follow the sources itself, but would then also use the indexes that they name, and a lock's
files are looked up in the user's own.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from provisioner.catalog.names import canonical
from provisioner.errors import ProvisionError
from provisioner.importers.formats.addresses import split_extras
from provisioner.importers.formats.pip_lines import parse_requirements
from provisioner.importers.formats.toml_tables import read_toml, table_at
from provisioner.importers.formats.uv_sources import UvSources
from provisioner.importers.listing import Entry, Listing
from provisioner.importers.versions import applies
from provisioner.problems import Problem
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement


class LocalSources:
    """Follows the sources of a request's folders, and those of the folders that they lead to.

    `places` holds a `NAME @ URL` for each dependency that mustn't come from the index, and
    `warnings` what the user should know.
    """

    def __init__(self, request: Request, root: Path, platform: str, python: str) -> None:
        """Find the places for one platform and Python, or raise if one can't be followed.

        `root` is the project's folder. A package that the request overrides, or gives a place of
        its own, is left to the request.
        """
        self.platform = platform
        self.python = python
        self.places: list[Requirement] = []
        self.warnings: list[Problem] = []
        self._visited: set[tuple[Path, frozenset[str]]] = set()

        folders = [each for each in request.requirements if each.folder]
        self._decided = {each.name for each in request.overrides}
        self._decided |= {r.name for r in request.requirements if r.parsed and r.parsed.url}
        self._decided |= {_name_in(root / each.folder / "pyproject.toml") for each in folders}
        for each in folders:
            self._visit(root / each.folder, split_extras(each.extras))

    def _visit(self, folder: Path, extras: frozenset[str]) -> None:
        """Note the places of what the package in `folder` needs, with these of its extras."""
        file = folder.resolve() / "pyproject.toml"
        if (file, extras) in self._visited or not file.is_file():
            return
        self._visited.add((file, extras))

        document = read_toml(file)
        sources = UvSources(document, file, Listing(file))
        self.warnings += sources.listing.report.warnings
        if not sources.by_name:
            return

        own_name = _name_in(file)
        for group, entry in _dependencies(document, file, extras, list(sources.by_name)):
            if not self._applies(entry):
                continue
            if entry.name == own_name:  # an extra that brings others
                self._visit(folder, entry.extras)
            elif entry.name in sources.by_name:
                self._follow(entry, group, sources)

    def _follow(self, entry: Entry, group: str, sources: UvSources) -> None:
        """Note the place that `sources` give a dependency, of the extra `group` or of none ("")."""
        warnings = sources.listing.report.warnings
        warnings.clear()
        located = [each for each in sources.apply([entry], group) if self._applies(each)]
        for each in located:
            if each.path:
                self._visit(each.path, each.extras)
        if entry.name in self._decided:
            return

        if not located and any(each.code == "requirement-dropped" for each in warnings):
            file, _ = sources.by_name[entry.name]
            raise _unusable_source(entry.name, file)
        self.warnings += [each for each in warnings if each.code == "package-swapped"]
        for each in located:
            url = each.path.resolve().as_uri() if each.path else each.url
            if url:
                self.places.append(Requirement(f"{entry.name} @ {url}"))

    def _applies(self, entry: Entry) -> bool:
        return applies(entry, [self.platform], [self.python])


def _name_in(file: Path) -> str:
    """Return the normalised name that a pyproject.toml gives its package, or "" if it has none."""
    if not file.is_file():
        return ""
    return canonical(str(table_at(read_toml(file), "project", file).get("name", "")))


def _dependencies(
    document: dict[str, Any], file: Path, extras: frozenset[str], with_sources: list[str]
) -> Iterator[tuple[str, Entry]]:
    """Yield what the pyproject.toml `file` needs with these extras, each after its extra or "".

    Where only a build can tell, all the names in `with_sources` are taken to be needed.
    """
    project = table_at(document, "project", file)
    optional = table_at(project, "optional-dependencies", file)
    optional = {canonical(extra): lines for extra, lines in optional.items()}
    dynamic = project.get("dynamic", [])

    for group in ("", *sorted(map(canonical, extras))):
        key = "optional-dependencies" if group else "dependencies"
        if not project or key in dynamic:
            lines = with_sources
        elif group:
            lines = optional.get(group, [])
        else:
            lines = project.get(key, [])
        for entry in parse_requirements(lines, file, Listing(file)):
            yield group, entry


def _unusable_source(name: str, file: Path) -> ProvisionError:
    """Return the error for a package whose source, in `file`, is gone or can't be locked."""
    return ProvisionError(
        "requirement-invalid",
        f"{file} takes {name} from a place that isn't on this machine, or that can't be locked. "
        f"The index's {name} may be someone else's package, so it isn't taken instead.",
        "Put the package there, or correct its line under [tool.uv.sources].",
        f"If the index has the right one, give `create` the option --override {name}, or list it "
        "under `overrides` in provision.toml.",
    )
