"""A project folder: its requests, and where their locks and environments are."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from provisioner.errors import ProvisionError, UsageError
from provisioner.problems import Command, Fix, Retry
from provisioner.project.manifest import FORMAT_VERSION, parse_default, parse_manifest, read_toml
from provisioner.project.request import Request, name_problem
from provisioner.project.root import MANIFEST_NAME, OWN_DIR_NAME, find_root
from provisioner.system.files import digest_of, read_text
from provisioner.system.wsl import in_our_distribution

_YES = ("1", "true", "yes", "on")
# In the name of a project's folder under PROVISION_ENVS_DIR.
_LABEL_LENGTH = 12
_DIGEST_LENGTH = 6


def is_no_cuda_variable_set() -> bool:
    """Whether PROVISION_NO_CUDA asks to leave NVIDIA's libraries out."""
    return os.environ.get("PROVISION_NO_CUDA", "").lower() in _YES


def _tracked_names(top: Path) -> bytes:
    """Return bytes that hold the name of each file that git tracks, with a zero byte after it.

    They are empty unless `top` is the top folder of a repository, a worktree or a submodule. Where
    git is missing, or refuses another user's repository, they are the index's own bytes. Those hold
    whole names only in the index's usual form.
    """
    from provisioner.system.git import ask_git

    if not os.path.exists(top / ".git"):
        return b""
    if listed := ask_git(top, "ls-files", "-z"):
        return listed
    index = top / ".git" / "index"
    return index.read_bytes() if index.is_file() else b""


@dataclass(frozen=True)
class Local:
    """An environment's settings that belong to this machine alone: one table of local.toml."""

    prefix: str = ""  # the environment's folder, if --prefix chose it
    cuda_dirs: tuple[str, ...] = ()  # from --cuda-dir
    cuda: bool | None = None  # whether NVIDIA's libraries are wanted; None until somebody says
    wsl: bool | None = None  # whether the environment is in WSL2; None where nothing was typed

    def updated(self, typed: "Local") -> "Local":
        """Return these remembered settings, changed by those that were typed for this command.

        For `cuda`, what was typed comes first, then PROVISION_NO_CUDA, then what is remembered.
        Typed `cuda_dirs` turn it back on, unless `cuda` was typed too.
        """
        cuda = self.cuda
        if is_no_cuda_variable_set():
            cuda = False
        if typed.cuda is not None:
            cuda = typed.cuda
        elif typed.cuda_dirs and cuda is False:
            cuda = True

        wsl = self.wsl
        if typed.wsl is not None:
            wsl = True if typed.wsl else None  # --no-wsl is the default, so it isn't remembered

        return Local(typed.prefix or self.prefix, typed.cuda_dirs or self.cuda_dirs, cuda, wsl)

    def to_table(self) -> dict[str, Any]:
        """Return the settings as a table of local.toml, less those that aren't set."""
        values = {"prefix": self.prefix, "cuda-dirs": list(self.cuda_dirs), "wsl": self.wsl}
        table: dict[str, Any] = {key: value for key, value in values.items() if value}
        if self.cuda is not None:  # False is a choice too
            table["cuda"] = self.cuda
        return table


class Project:
    """A folder with a provision.toml, or one that is about to get it.

    It reads provision.toml only once, so make a new `Project` after a change.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.manifest_path = root / MANIFEST_NAME
        self.own_dir = root / OWN_DIR_NAME
        self.local_path = self.own_dir / "local.toml"
        # Names can't start with a dot, so these never collide with an environment.
        # Windows and WSL2 can't finish each other's work, so each has a journal of its own.
        self.pending_dir = self.own_dir / (".pending-wsl" if in_our_distribution() else ".pending")

    @classmethod
    def find(cls) -> "Project":
        """Return the project that the current folder is in, or else one in the current folder."""
        return cls(find_root())

    @cached_property
    def _manifest(self) -> str:
        """The text of provision.toml, or "" if there is none."""
        return read_text(self.manifest_path) if self.manifest_path.exists() else ""

    @cached_property
    def requests(self) -> dict[str, Request]:
        """The requests in provision.toml, by the name of their environment."""
        return parse_manifest(self._manifest, self.manifest_path)

    def pick(self, name: str) -> str:
        """Return the name of the environment that a command means, or raise if that isn't clear.

        `name` is what was typed, or "". Without one it is the only environment, or else the
        activated one, or else the project's `default`.
        """
        known = list(self.requests)
        if not known:
            if self.manifest_path.exists():
                message = f"{self.manifest_path} names no environment."
            else:
                message = f"There is no {MANIFEST_NAME} in {self.root} or above it."
            fix = Fix("Make one, for example", Command("create", ("--tf", "2.10")))
            raise ProvisionError("no-environment", message, fix)

        if not name:
            if len(known) == 1:
                return known[0]
            active = os.environ.get("PROVISION_ENV", "")
            name = active if active in known else parse_default(self._manifest, self.manifest_path)
        if name in known:
            return name

        choose = [Fix(f"For {each}", Retry(("--name", each))) for each in known]
        if name:
            raise ProvisionError("unknown-environment", f"No environment is named {name}.", *choose)
        message = f"This project has {len(known)} environments."
        always = f'Or put this at the top of {MANIFEST_NAME}: default = "{known[0]}"'
        raise UsageError("name-needed", message, *choose, always)

    def first_tracked(self, *paths: Path) -> Path | None:
        """Return the first of `paths` that the project's git repository tracks, or None."""
        for top in (self.root, *self.root.parents):
            listed = _tracked_names(top)
            if not listed:
                continue
            for path in paths:
                if path.is_relative_to(top):
                    name = os.fsencode(path.relative_to(top).as_posix())
                    if name + b"\0" in listed:  # a zero byte ends each name
                        return path
            return None
        return None

    def lock_path(self, name: str) -> Path:
        return self.root / f"{name}.conda-lock.yml"

    def lock_text(self, name: str) -> str:
        """Return the text of an environment's lock, or "" if it has none."""
        return read_text(self.lock_path(name)) if self.lock_path(name).exists() else ""

    @property
    def local_names(self) -> list[str]:
        """The names of the environments that local.toml has settings for.

        A name that no environment could have is skipped.
        """
        data = read_toml(self.local_path) if self.local_path.exists() else {}
        tables = data.get("environments")
        names = tables if isinstance(tables, dict) else ()
        return [name for name in names if not name_problem(name, windows=False)]

    def local(self, name: str) -> Local:
        """Return this machine's settings for an environment, or raise if local.toml is damaged.

        They are empty if the file or its table is missing.
        """
        if not self.local_path.exists():
            return Local()

        data = read_toml(self.local_path)
        version = data.get("version", FORMAT_VERSION)
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise self._local_error("it was written by a newer provision", "Upgrade provision")
        if version != FORMAT_VERSION:
            raise self._local_error(f"`version` must be {FORMAT_VERSION}, without quotes")

        tables = data.get("environments", {})
        table = tables.get(name, {}) if isinstance(tables, dict) else None
        if not isinstance(table, dict):
            raise self._local_error(f'`environments` must hold tables, as [environments."{name}"]')

        prefix = table.get("prefix", "")
        folders = table.get("cuda-dirs", [])
        cuda = table.get("cuda")
        wsl = table.get("wsl") or None
        if not isinstance(prefix, str):
            raise self._local_error(f"{name}'s `prefix` must be text in quotes")
        if not isinstance(folders, list) or not all(isinstance(each, str) for each in folders):
            raise self._local_error(f'{name}\'s `cuda-dirs` must be a list, such as ["/opt/cuda"]')
        for key, switch in (("cuda", cuda), ("wsl", wsl)):
            if not isinstance(switch, bool | None):
                raise self._local_error(f"{name}'s `{key}` must be true or false, without quotes")
        return Local(prefix, tuple(folders), cuda, wsl)

    def _local_error(self, problem: str, cure: str = "Correct that line") -> ProvisionError:
        """Return the error for a local.toml that can't be used. Neither phrase has a full stop."""
        return ProvisionError(
            "local-invalid",
            f"{self.local_path}: {problem}.",
            f"{cure}, or delete the file and give --prefix and --cuda-dir again.",
        )

    def prefix(self, name: str, local: Local | None = None) -> Path:
        """Return an environment's folder: the chosen one, one in PROVISION_ENVS_DIR, or our own.

        A relative choice starts from the project's folder, and our own is `.provision/NAME`. It
        needn't exist. `local` stands in for the settings that local.toml holds.
        """
        chosen = (local or self.local(name)).prefix
        # In WSL2, a folder that was chosen for Windows is ignored until `sync --no-wsl`.
        if chosen and (chosen.startswith("/") or not in_our_distribution()):
            return self.root / chosen

        if shared := os.environ.get("PROVISION_ENVS_DIR"):
            # Each project has a folder there, or two projects' tf-2.4 would replace each other.
            digest = digest_of(os.path.normcase(self.root), _DIGEST_LENGTH)
            plain_name = re.sub(r"[^A-Za-z0-9]+", "-", self.root.name).strip("-")
            label = plain_name[:_LABEL_LENGTH] or "project"
            return Path(os.path.abspath(os.path.expanduser(shared)), f"{label}-{digest}", name)
        return self.own_dir / name
