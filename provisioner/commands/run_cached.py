"""`run` in an environment that belongs to no project: for --tf, --with or a script's header."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from provisioner.environment.state import inputs_digest
from provisioner.environment.status import Status
from provisioner.errors import ProvisionError, UsageError
from provisioner.importers.formats import script_header
from provisioner.importers.listing import Listing
from provisioner.problems import Fix, Retry
from provisioner.project.pending import has_journal
from provisioner.project.project import Local, Project
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement, merged
from provisioner.reporting import Reporter
from provisioner.system.cache import cache_part, cached_project
from provisioner.system.files import digest_of, read_text, write_atomic
from provisioner.system.prefix import this_platform
from provisioner.system.running import hold
from provisioner.workflow.workspace import opened


def header_of(script: Path) -> Listing | None:
    listing = Listing(script)
    return listing if script_header.read(read_text(script), script, listing) else None


def cached_environment(
    typed: Request, header: Listing | None, name: str, reporter: Reporter
) -> Status:
    """Where nothing names a TensorFlow, the packages go on top of the project's environment."""
    base = None
    if not (typed.tensorflow or (header and header.tensorflow)):
        base = _projects_environment(name, reporter)
        listed = [e.written for e in header.entries if e.name != "python"] if header else []
        requirements = merged(list(map(Requirement, listed)), typed.requirements)
        typed, header = replace(typed, requirements=requirements), None
    elif name:
        message = "--name chooses one of the project's environments, and this runs in another."
        raise UsageError("usage", message, Fix("Leave it out", Retry(without=("--name",))))
    text = script_header.text_of(read_text(header.source)) if header else ""
    key = [this_platform(), typed.to_table(), text, base and _identity(base)]
    remembered = base.project.local(base.name) if base else Local()
    if remembered.updated(Local()).cuda is False:
        key.append("no-cuda")
    root = cached_project(digest_of(json.dumps(key), 10))
    hold(root)  # against `cache clean`
    if not (status := _ready_in(root)):
        script = root / header.source.name if header else None
        cache_part("tmp")
        if script:
            write_atomic(script, text)  # without its code, so that an edit changes nothing here
        _build(root, typed, script, base, reporter)
        hold(root)
        status = Status(project := Project(root), project.pick(""))
    with suppress(OSError):
        os.utime(root)  # `cache prune` goes by this
    return status


def _projects_environment(name: str, reporter: Reporter) -> Status:
    project = opened(reporter)
    if not project.requests:
        message = "There is no project here, and nothing says which TensorFlow to run this with."
        fix = Fix("Name it, as in", Retry(("--tf", "2.10")))
        raise ProvisionError("no-environment", message, fix)
    return Status(project, project.pick(name))


def _identity(base: Status) -> str:
    project, name = base.project, base.name
    inputs = inputs_digest(project.requests[name], project.lock_text(name))
    return f"{project.root} {inputs} {project.local(name).cuda_dirs}"


def _ready_in(root: Path) -> Status | None:
    project = Project(root)
    if not project.requests or has_journal(project):
        return None
    status = Status(project, project.pick(""))
    return status if status.is_as_locked else None


def _build(
    root: Path, typed: Request, script: Path | None, base: Status | None, reporter: Reporter
) -> None:
    from provisioner.commands.create import CreateOptions, create
    from provisioner.environment.locked import read_environment
    from provisioner.system.host import detect_host
    from provisioner.workflow.from_project import draft_from

    host, name = detect_host(), ""
    local = Local(str(root / "env"))  # short, for Windows' sake
    if base:
        stored, name = read_environment(base.project, base.name), base.name
        version = stored.tensorflow if stored.matches_request else ""
        typed = replace(typed, tensorflow=version, platforms=(host.platform,))
        path, local = (
            base.project.manifest_path,
            replace(stored.local, prefix=local.prefix, wsl=None),
        )
        typed = draft_from(path, typed, (), root, host, reporter, name).request
        if stored.lock_text and not Project(root).requests:
            write_atomic(Project(root).lock_path(name), stored.lock_text)  # for its pins
    elif script:
        typed = replace(typed, as_of="now")
    root.mkdir(exist_ok=True)
    if made := Project(root).requests:  # it is only to be repaired
        typed, script, name = Request(""), None, next(iter(made))
    create(
        CreateOptions(typed, name, script, local=local, root=root, is_in_cache=True), host, reporter
    )
