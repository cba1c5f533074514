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


@dataclass(frozen=True)
class Local:
    """What belongs to this machine alone."""

    prefix: str = ""
    cuda_dirs: tuple[str, ...] = ()
    cuda: bool | None = None  # whether NVIDIA's libraries are wanted; None until somebody says
    wsl: bool | None = None  # whether the environment is in WSL2; None where nothing was typed

    def updated(self, typed: "Local") -> "Local":
        """What was typed comes first, then PROVISION_NO_CUDA, then what is remembered."""
        cuda = False if os.environ.get("PROVISION_NO_CUDA", "").lower() in _YES else self.cuda
        if typed.cuda is not None:
            cuda = typed.cuda
        elif typed.cuda_dirs and cuda is False:
            cuda = True
        wsl = self.wsl if typed.wsl is None else typed.wsl or None
        return Local(typed.prefix or self.prefix, typed.cuda_dirs or self.cuda_dirs, cuda, wsl)

    def to_table(self) -> dict[str, Any]:
        table = {"prefix": self.prefix, "cuda-dirs": list(self.cuda_dirs), "wsl": self.wsl}
        chosen = {} if self.cuda is None else {"cuda": self.cuda}
        return {key: value for key, value in table.items() if value} | chosen


class Project:
    """Reads each file once: make a new one after a change."""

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
        return cls(find_root())

    @cached_property
    def _manifest(self) -> str:
        return read_text(self.manifest_path) if self.manifest_path.exists() else ""

    @cached_property
    def requests(self) -> dict[str, Request]:
        return parse_manifest(self._manifest, self.manifest_path)

    def pick(self, name: str) -> str:
        """The environment that a command means."""
        known = list(self.requests)
        if not known:
            message = f"There is no {MANIFEST_NAME} in {self.root} or above it."
            if self.manifest_path.exists():
                message = f"{self.manifest_path} names no environment."
            fix = Fix("Make one, for example", Command("create", ("--tf", "2.10")))
            raise ProvisionError("no-environment", message, fix)
        if not name and len(known) > 1:
            active = os.environ.get("PROVISION_ENV", "")
            name = active if active in known else parse_default(self._manifest, self.manifest_path)
        if name in known or (not name and len(known) == 1):
            return name or known[0]
        choose = [Fix(f"For {each}", Retry(("--name", each))) for each in known]
        if name:
            raise ProvisionError("unknown-environment", f"No environment is named {name}.", *choose)
        message = f"This project has {len(known)} environments."
        always = f'Or put this at the top of {MANIFEST_NAME}: default = "{known[0]}"'
        raise UsageError("name-needed", message, *choose, always)

    def committed(self, *paths: Path) -> Path | None:
        """The first that git tracks. git isn't run: a folder's own settings can start programs."""
        for top in (self.root, *self.root.parents):
            if (index := top / ".git" / "index").is_file():
                listed = index.read_bytes()
                inside = (path for path in paths if path.is_relative_to(top))
                names = {path: os.fsencode(path.relative_to(top).as_posix()) for path in inside}
                return next((path for path in names if names[path] + b"\0" in listed), None)
        return None

    def lock_path(self, name: str) -> Path:
        return self.root / f"{name}.conda-lock.yml"

    def lock_text(self, name: str) -> str:
        return read_text(self.lock_path(name)) if self.lock_path(name).exists() else ""

    @property
    def local_names(self) -> list[str]:
        """Those that this machine has settings for."""
        data = read_toml(self.local_path) if self.local_path.exists() else {}
        tables = data.get("environments")
        names = tables if isinstance(tables, dict) else ()
        return [name for name in names if not name_problem(name, windows=False)]

    def local(self, name: str) -> Local:
        if not self.local_path.exists():
            return Local()
        data = read_toml(self.local_path)
        try:
            table = data.get("environments", {}).get(name, {})
            prefix, folders = table.get("prefix", ""), table.get("cuda-dirs", [])
            switches = table.get("cuda"), table.get("wsl") or None
            is_typed = isinstance(folders, list) and all(
                isinstance(each, bool | None) for each in switches
            )
            if data.get("version", FORMAT_VERSION) == FORMAT_VERSION and is_typed:
                return Local(os.fspath(prefix), tuple(map(os.fspath, folders)), *switches)
        except (AttributeError, TypeError):
            pass
        raise ProvisionError(
            "local-invalid",
            f"{self.local_path} is damaged, or was written by a newer provision.",
            "Upgrade provision, or delete the file and give --prefix and --cuda-dir again.",
        )

    def prefix(self, name: str, local: Local | None = None) -> Path:
        chosen = (local or self.local(name)).prefix
        # In WSL2, one that was chosen for Windows waits for `sync --no-wsl`.
        if chosen and (chosen.startswith("/") or not in_our_distribution()):
            return self.root / chosen
        if shared := os.environ.get("PROVISION_ENVS_DIR"):
            # One folder a project, or two projects' tf-2.4 would replace each other.
            digest = digest_of(os.path.normcase(self.root), 6)
            label = re.sub(r"[^A-Za-z0-9]+", "-", self.root.name).strip("-")[:12] or "project"
            return Path(os.path.abspath(os.path.expanduser(shared)), f"{label}-{digest}", name)
        return self.own_dir / name
