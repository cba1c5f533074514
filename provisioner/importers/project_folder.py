"""Which folder is the project's, for a command that is typed in one of its subfolders."""

from itertools import takewhile
from pathlib import Path

from provisioner.importers.code.reading import read_code
from provisioner.importers.discovery import has_lists, readmes_in
from provisioner.importers.listing import Listing

_LEVELS_WITHOUT_GIT = 2


def project_folder(here: Path) -> Path:
    """The nearest folder that lists its packages. The home folder is nobody's project.

    A repository with no list may be a collection of small projects, so a folder that has
    TensorFlow code of its own is one.
    """
    above = list(takewhile(lambda folder: folder not in (Path.home(), folder.parent), here.parents))
    clone = next((folder for folder in (here, *above) if (folder / ".git").exists()), None)
    if clone:
        above = [folder for folder in above if folder.is_relative_to(clone)]
    else:  # a ZIP that was unpacked, perhaps beside a stray requirements.txt
        above = [folder for folder in above[:_LEVELS_WITHOUT_GIT] if readmes_in(folder)]
    if listing := next(filter(has_lists, (here, *above)), None):
        return listing
    if clone and clone != here and not read_code(Listing(here)).tensorflow_files:
        return clone
    return here
