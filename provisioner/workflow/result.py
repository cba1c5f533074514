"""What a command that locks or installs an environment has to report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from provisioner.project.project import Project

if TYPE_CHECKING:
    from provisioner.cuda.check import Checked
    from provisioner.planning.plan import Plan


@dataclass(frozen=True)
class EnvironmentResult:
    project: Project
    name: str
    tensorflow: str
    python: str
    prefix: Path | None = None  # set if it is installed
    changed: bool = False  # whether installing changed anything
    lock_written: bool = False
    lock_changes: list[dict[str, str | None]] = field(default_factory=list)
    by_hand: dict[str, str] = field(default_factory=dict)
    plan: "Plan | None" = None
    checked: "Checked | None" = None
    import_needs: str | None = None  # "" if TensorFlow was imported; else what this machine lacks
    add_ons: list[str] = field(default_factory=list)  # those that were seen to work
    failing: list[str] = field(default_factory=list)  # those of a project's lists that don't
    program: Path | None = None  # what the project that it was read from most likely runs
