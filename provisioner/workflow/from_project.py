"""`create --from`: the request that another project and the typed options make together."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from provisioner.catalog.names import canonical
from provisioner.catalog.platforms import platforms
from provisioner.environment.locked import LockedEnvironment
from provisioner.errors import ProvisionError
from provisioner.planning.compiler import NVCC
from provisioner.planning.draft import Draft
from provisioner.planning.plan import make_plan
from provisioner.problems import Command, Edit, Fix, Problem, Retry
from provisioner.project.manifest import read_manifest
from provisioner.project.project import Project
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement, as_local_line, normalised
from provisioner.project.root import MANIFEST_NAME
from provisioner.reporting import Reporter, plural, some_of
from provisioner.system.host import Host
from provisioner.system.paths import dotted_path
from provisioner.system.prefix import this_platform

if TYPE_CHECKING:
    from provisioner.importers.reader import Imported


def draft_from(
    path: Path | None,
    typed: Request,
    without: Sequence[str],
    root: Path,
    host: Host,
    reporter: Reporter,
    name: str = "",
    *,
    may_resolve: bool = False,
) -> Draft:
    """`name` chooses among the environments of another provision.toml.

    With `may_resolve`, the index is asked whether the project's requirements fit the release.
    """
    if not path:
        return Draft(_combined(Request(""), typed, ()))
    if (path / MANIFEST_NAME).is_file() and not path.samefile(root):
        path /= MANIFEST_NAME
    if path.name.lower() == MANIFEST_NAME and path.is_file():
        reporter.record("files", [str(path.absolute())])
        return Draft(_combined(_from_manifest(path, root, name), typed, without))
    from provisioner.importers.reader import import_project
    from provisioner.workflow.fitting_release import with_release_that_fits
    from provisioner.workflow.project_summary import summarise

    usual = (host.platform,) if host.platform in platforms() else tuple(platforms())

    def read_for(tensorflow: str) -> "Imported":
        return import_project(
            path,
            root,
            platforms=typed.platforms or usual,
            tensorflow=tensorflow,
            python=typed.python,
            typed=typed,
            without=without,
            last_resort=_own_locks(root),
        )

    def draft_of(imported: "Imported") -> Draft:
        return _as_draft(imported, typed, without)

    imported = read_for(typed.tensorflow)
    if imported.question:
        typed = typed.updated(_answer_to(imported.question, reporter))
        return draft_from(path, typed, without, root, host, reporter, name, may_resolve=may_resolve)
    if may_resolve and not typed.tensorflow:
        imported = with_release_that_fits(imported, read_for, draft_of, root, host)
    summarise(imported, path, reporter)
    if imported.package and (own := _own_package(imported.package, root, typed, reporter)):
        requirements = (*imported.request.requirements, own)
        imported = replace(imported, request=replace(imported.request, requirements=requirements))
    return draft_of(imported)


def _as_draft(imported: "Imported", typed: Request, without: Sequence[str]) -> Draft:
    # A package that only others need is left out by an override that never applies.
    never = (Requirement(f"{each}; python_version < '0'") for each in imported.unlisted)
    found = replace(imported.request, overrides=tuple(never))
    theirs = found.package_names - typed.package_names - {each.name for each in typed.overrides}
    return Draft(
        _combined(found, typed, without),
        typed=typed,
        python_range=imported.python_range,
        movable=frozenset(theirs),
        droppable=imported.guessed & theirs,
        names=imported.api_names,
        program=imported.program,
    )


def _answer_to(question: Problem, reporter: Reporter) -> Edit:
    if not reporter.can_ask:
        raise ProvisionError(question.code, question.message, *question.fixes)
    answer = reporter.choose_fix(question, has_default=False)
    if not (isinstance(answer, Fix) and isinstance(answer.action, Edit)):
        raise ProvisionError("cancelled", "Nothing was created.")
    return answer.action


def is_own_folder(path: Path | None, project: Project) -> bool:
    return bool(path and project.requests and path.exists() and path.samefile(project.root))


def warn_of_newer_lists(stored: LockedEnvironment, reporter: Reporter) -> None:
    """provision.toml decides now, but the user may have gone on editing requirements.txt."""
    from provisioner.importers.reader import import_project

    root, held = stored.project.root, stored.request
    with suppress(ProvisionError):
        imported = import_project(
            root,
            root,
            platforms=held.platforms or (this_platform(),),
            tensorflow=held.tensorflow,
            python=held.python,
            typed=Request("", as_of="now", ignore_caps=held.ignore_caps, overrides=held.overrides),
            last_resort=_own_locks(root),
        )
        if _own_locks(root).isdisjoint(file.resolve() for file in imported.files):
            names = frozenset(imported.request.package_names)
            listed = Draft(imported.request, movable=names, droppable=imported.guessed)
            asked = as_it_was_locked(listed, stored, Request("")).requirements
            if new := [r for r in asked if normalised(r) not in map(normalised, held.requirements)]:
                message = f"The project's lists ask for {some_of(new)}, and provision.toml doesn't."
                fix = Fix("Follow them", Command("add", tuple(new), stored.name))
                can_be_added = all(each.parsed is not None for each in new)
                reporter.warn(Problem("lists-differ", message, (fix,) if can_be_added else ()))


def warn_about_build_scripts(root: Path, reporter: Reporter) -> None:
    """For a compiler that is asked for where no project is being read."""
    from provisioner.importers.code.cuda_sources import script_problems
    from provisioner.importers.code.source_tree import find_sources

    reporter.warn(*script_problems(find_sources(root), root))


def _own_locks(root: Path) -> set[Path]:
    """They tell of an earlier try at another release, not of what the code's author used."""
    project = Project(root)
    return {project.lock_path(name).resolve() for name in project.requests}


def as_it_was_locked(asked: Draft, stored: LockedEnvironment, typed: Request) -> Request:
    """For comparing with the stored request: less what was only inferred, and with pins settled."""
    held = stored.request
    request = replace(
        asked.request,
        requirements=tuple(r for r in asked.request.requirements if r.name not in asked.droppable),
        as_of=asked.request.as_of if typed.as_of else "",
        compiler=typed.compiler,
    )
    if all(r in held.requirements or r.name not in asked.movable for r in request.requirements):
        return request
    from provisioner.locking.loosening import Loosener, changed

    plan = make_plan(replace(held, requirements=request.requirements), Host(this_platform()))
    found = Loosener(plan, stored.project.root, offline=False).loosen(asked.movable, ())
    return changed(request, found or [])


def _combined(found: Request, typed: Request, without: Sequence[str]) -> Request:
    """What was typed wins."""
    whole = {name: value for name in ("platforms", "sources") if (value := getattr(typed, name))}
    request = found.updated(Edit(whole, drop=tuple(map(canonical, without))))
    request = replace(request, compiler=False) if NVCC in without else request
    request = request.updated(typed.as_edit())
    return replace(request, as_of="") if request.as_of == "now" else request


def _from_manifest(path: Path, root: Path, name: str) -> Request:
    """Its folders and channels lie relative to the other project."""
    requests = read_manifest(path)
    if name not in requests and len(requests) != 1:
        raise ProvisionError(
            "project-files-disagree",
            f"{path} describes {plural(len(requests), 'environment')}.",
            *(Fix(f"Take {each}", Retry(("--name", each))) for each in requests),
        )
    request = requests.get(name) or next(iter(requests.values()))

    def moved(relative: str) -> str:
        return dotted_path(path.absolute().parent / relative, root)

    return replace(
        request,
        requirements=tuple(
            Requirement(as_local_line(f"{moved(r.folder)}{r.extras}", r.editable))
            if r.folder
            else r
            for r in request.requirements
        ),
        importable=tuple(map(moved, request.importable)),
        channels=tuple(moved(c) if c.startswith(".") else c for c in request.channels),
    )


def _own_package(
    folder: Path, root: Path, typed: Request, reporter: Reporter
) -> Requirement | None:
    """Building it runs its code, so that takes a yes."""
    try:
        own = Requirement(f"-e {dotted_path(folder, root)}")
    except (ValueError, ProvisionError):
        return None
    if any(each.folder == own.folder for each in typed.requirements):
        return None
    question = "The project is a package. Install it too? That runs its build script."
    if reporter.confirm(question, unattended=False):
        return own
    add = Command("add", ("-e", dotted_path(folder, Path.cwd())))
    fix = Fix("Install it", add, "that runs its build script")
    reporter.warn(
        Problem(
            "project-not-installed",
            "The project's code needs the project itself installed.",
            (fix,),
        )
    )
    return None
