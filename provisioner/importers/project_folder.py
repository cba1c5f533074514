"""Which folder is the project's, for a command that is typed in one of its subfolders."""

from itertools import takewhile
from pathlib import Path

from provisioner.importers.code.reading import ProjectCode, read_code
from provisioner.importers.list_files import has_lists, readmes_in
from provisioner.importers.listing import Listing

_LEVELS_WITHOUT_GIT = 2  # how many folders up to look, outside a repository


def project_folder(here: Path) -> Path:
    """Return the folder of the project that `here` is in: the nearest that lists its packages.

    A library's examples belong to the library, whatever they list. A repository with no list may be
    a collection of small projects, so a folder that has TensorFlow code of its own is one. The
    search stays within the repository, and outside one it tries only the two folders above, if they
    have a README. With no list, it is the repository's top or else `here`.
    """
    above = list(takewhile(_may_be_a_project, here.parents))
    clone = next((folder for folder in (here, *above) if (folder / ".git").exists()), None)
    if clone:
        above = [folder for folder in above if folder.is_relative_to(clone)]
    else:  # a ZIP that was unpacked, perhaps beside a stray requirements.txt
        above = [folder for folder in above[:_LEVELS_WITHOUT_GIT] if readmes_in(folder)]
    if not above:
        return here

    code = read_code(Listing(here))
    with_lists = [folder for folder in (here, *above) if has_lists(folder)]
    libraries = [folder for folder in with_lists if _has_a_package_for(code, folder)]
    if libraries:
        return libraries[0]
    if with_lists:
        return with_lists[0]
    if clone and not code.tensorflow_files:
        return clone
    return here


def _may_be_a_project(folder: Path) -> bool:
    """Whether it is neither the home folder nor the root, which are nobody's project."""
    return folder != Path.home() and folder != folder.parent


def _has_a_package_for(code: ProjectCode, folder: Path) -> bool:
    """Whether the code imports a package that lies in the folder, or in its `src`."""
    tops = {
        module.partition(".")[0]
        for facts in code.facts_by_file.values()
        for module in facts.imports
    }
    tops -= set(code.tree.modules)  # Python finds the code's own modules first
    homes = (folder, folder / "src")
    return any((home / top / "__init__.py").is_file() for home in homes for top in tops)
