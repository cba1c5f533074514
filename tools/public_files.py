"""The public models and notebooks that public_files.toml lists."""

import tomllib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tools.projects.repositories import CloneError, Repository, checked_out

_LIST = Path(__file__).with_suffix(".toml")


class PublicFile(NamedTuple):
    """A file or folder of a public repository, at a recorded commit."""

    repository: Repository
    path: PurePosixPath  # within the repository

    @property
    def name(self) -> str:
        """OWNER/NAME/PATH, which tells it from a file of the same name in another repository."""
        return f"{self.repository.name}/{self.path}"

    def fetch(self, clones: Path) -> Path:
        """Check its repository out in the folder `clones`, and return its path there.

        Raises CloneError if the commit can't be had, or lacks the file.
        """
        clone = checked_out(self.repository, clones)
        if not (clone / self.path).exists():
            raise CloneError(f"{clone} has no {self.path} at {self.repository.commit}.")
        return clone / self.path


def public_files(group: str) -> list[PublicFile]:
    """Return the files that are listed under `group`, which is "models" or "notebooks"."""
    rows = tomllib.loads(_LIST.read_text("utf-8"))[group]
    return [
        PublicFile(Repository(name, commit=row["commit"]), PurePosixPath(path))
        for name, row in rows.items()
        for path in row["paths"]
    ]
