"""Opening the project: one command changes it at a time, and what one left undone is recovered."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from provisioner.errors import ProvisionError
from provisioner.project.pending import close_journal, has_journal
from provisioner.project.project import Project
from provisioner.project.turns import our_turn, side_in
from provisioner.reporting import Reporter
from provisioner.system.files import is_link, require_no_link
from provisioner.system.wsl import is_on_a_windows_drive

# Marks a linked folder as ours. The lock can't: on Windows its file is deleted after each command.
_RESERVED = ".provision-folder"


def opened(reporter: Reporter, *, wait: bool = True) -> Project:
    """The project, for a command that only reads. `wait` lets any change end first."""
    project = Project.find()
    if not has_journal(project):
        return project
    with suppress(TimeoutError), exclusive(reporter, wait=wait) as recovered:
        return recovered
    return project


@contextmanager
def exclusive(
    reporter: Reporter, *, wait: bool = True, root: Path | None = None
) -> Iterator[Project]:
    """The project, which no other command may change until the block ends."""
    from filelock import FileLock, Timeout

    def on_waiting() -> None:
        if not wait:
            raise TimeoutError
        reporter.say("Waiting for another provision command in this project")

    project = Project(root) if root else Project.find()
    ignore, side = project.own_dir / ".gitignore", side_in(project.root)
    _require_own_folder(project)
    with ExitStack() as held:
        try:
            project.own_dir.mkdir(exist_ok=True)
            lock = FileLock(_lock_file(project))
            try:
                lock.acquire(blocking=False)
            except Timeout:
                on_waiting()
                lock.acquire()
            held.callback(_remove_if_unused, project)
            held.callback(lock.release)
            if side:
                held.enter_context(our_turn(project.own_dir, side, on_waiting))
            if not is_link(ignore) and not (ignore.exists() and ignore.stat().st_size):
                ignore.write_text("*\n")
        except TimeoutError:
            raise
        except OSError as error:
            raise ProvisionError(
                "folder-unwritable",
                f"Can't write to {project.root}: {error.strerror}.",
                "Run provision in a folder of your own that has free space.",
            ) from error
        held.callback(close_journal, project)
        if has_journal(project):
            _recover(project, reporter)
        yield Project(project.root)


def _lock_file(project: Project) -> Path:
    """Windows deletes its own after each command, which would free one that WSL2 holds."""
    is_shared = is_on_a_windows_drive(project.root)
    return project.own_dir / (".lock-wsl" if is_shared else ".lock")


def _require_own_folder(project: Project) -> None:
    """The user may link it to a folder of its own on another disk. A repository may not."""
    folder = project.own_dir
    if is_link(folder):
        is_marked = any((folder / name).exists() for name in (".lock", _RESERVED))
        is_reserved = folder.is_dir() and (is_marked or not any(folder.iterdir()))
        if not is_reserved or project.committed(folder):
            require_no_link(folder)
        if not os.path.lexists(folder / _RESERVED):
            with suppress(OSError):
                (folder / _RESERVED).touch()
    require_no_link(_lock_file(project))


def _recover(project: Project, reporter: Reporter) -> None:
    from provisioner.install.transaction import recover
    from provisioner.project.saving import finish_saving

    reporter.say("Tidying up after a command that was interrupted")
    recover(project)
    finish_saving(project)
    for draft in project.pending_dir.glob(".*.tmp"):
        draft.unlink()


def _remove_if_unused(project: Project) -> None:
    """A first `create` that fails leaves nothing behind."""
    with suppress(OSError):
        housekeeping = {".gitignore", _lock_file(project).name, _RESERVED}
        found = list(project.own_dir.iterdir())
        is_unused = all(path.name in housekeeping and not is_link(path) for path in found)
        if is_unused and not project.manifest_path.exists():
            for name in housekeeping:
                (project.own_dir / name).unlink(missing_ok=True)
            project.own_dir.rmdir()
