"""The first plan that locks; failing that, the least change to the request that makes one lock."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from provisioner.errors import PackageError, ProvisionError
from provisioner.locking.conda_side import CondaClash
from provisioner.locking.locker import COMPILER_NEEDED, make_lock
from provisioner.locking.loosening import Loosened, Loosener, changed
from provisioner.locking.model import Lock, LockOptions
from provisioner.locking.pypi_side import Clash
from provisioner.planning.plan import Plan
from provisioner.problems import Edit, Fix, Problem
from provisioner.project.requirements import CondaSpec

Locked = tuple[Plan, Lock, list[Problem]]
_MAY_BE_THE_PYTHON = ("unsolvable", "build-failed", "cap-crossed")


def lock_first_that_fits(
    plans: list[Plan], root: Path, previous: Lock | None, options: LockOptions
) -> Locked:
    """The plans differ in their Python. One that needs no compiler comes first."""
    needing_compiler, failures = list[Locked](), list[ProvisionError]()
    for plan, changes in _attempts(plans, root, options, failures):
        try:
            lock, warnings = make_lock(plan, root, previous, options)
        except ProvisionError as error:
            is_first = not (failures or needing_compiler or options.movable)
            is_unavailable_here = error.code == "package-unavailable" and not is_first
            if not (error.code in _MAY_BE_THE_PYTHON or is_unavailable_here):
                raise
            failures.append(error)
            continue
        if all(warning.code != COMPILER_NEEDED for warning in warnings):
            return plan, lock, changes + warnings
        needing_compiler.append((plan, lock, changes + warnings))
    if needing_compiler:
        return needing_compiler[0]
    failure = failures[0]
    if options.is_a_trial:  # nobody reads its hints
        raise failure
    if isinstance(failure, Clash) and failure.code == "unsolvable":
        failure.fixes = _nearest_that_resolves(plans[0], root, options) or failure.fixes
    elif isinstance(failure, Clash) and failure.names[:1] and failure.names[0] in options.movable:
        failure.fixes.append(Fix("Go on without it", Edit(drop=(failure.names[0],))))
    raise failure


def _attempts(
    plans: list[Plan], root: Path, options: LockOptions, failures: list[ProvisionError]
) -> Iterator[tuple[Plan, list[Problem]]]:
    """Each is made only when those before it have failed."""
    for plan in plans:
        yield plan, []
        # A project's pins that conflict outright do so with every Python.
        if options.movable and any(isinstance(f, Clash) and not f.turns_on_files for f in failures):
            break
    if not options.movable:
        return
    relaxed = []
    for plan in plans:
        loosener = Loosener(plan, root, options.offline)
        if (found := loosener.loosen(options.movable, options.droppable)) is not None:
            relaxed.append((plan, found))
            if len(found) <= 1:
                break
    for plan, found in sorted(relaxed, key=lambda pair: len(pair[1])):
        plan = replace(plan, request=changed(plan.request, found))
        warnings = list(map(_warning, found))
        if found:
            yield plan, warnings
        if failures:
            for fewer, more in _with_less_from_conda(plan, options, failures):
                yield fewer, warnings + more


def _warning(change: Loosened) -> Problem:
    if change.new:
        return Problem("pin-changed", f"{change.old} became {change.new}: {change.clash}.")
    return Problem("requirement-dropped", f"{change.old} was left out: {change.clash}.")


def _with_less_from_conda(
    plan: Plan, options: LockOptions, failures: list[ProvisionError]
) -> Iterator[tuple[Plan, list[Problem]]]:
    """`failures` grows by one for each of these that fails."""
    asked = list(plan.request.conda_requirements)
    reason = "conda can't supply what the project lists together with the rest"
    warnings = []

    def fewer(specs: list[CondaSpec], warning: Problem) -> tuple[Plan, list[Problem]]:
        warnings.append(warning)
        request = replace(plan.request, conda_requirements=tuple(specs))
        return replace(plan, request=request), [*warnings]

    last, guessed = failures[0], options.droppable & {spec.name for spec in asked}
    while isinstance(last, PackageError) and last.package in guessed:
        guessed -= {last.package}
        asked = [spec for spec in asked if spec.name != last.package]
        message = f"Left out {last.package}: conda has none for this project's platforms."
        yield fewer(asked, Problem("requirement-dropped", message))
        last = failures[-1]
    if pinned := [spec for spec in asked if spec.name in options.movable and spec.versions]:
        asked = [CondaSpec(spec.name) if spec in pinned else spec for spec in asked]
        message = f"The versions of {', '.join(pinned)} were let go: {reason}."
        yield fewer(asked, Problem("pin-changed", message))
    # First what nobody typed into a list, and then what the solver names.
    for names in (lambda: options.droppable, lambda: _blamed(failures[-1]) & options.movable):
        if dropped := [spec.name for spec in asked if spec.name in names()]:
            asked = [spec for spec in asked if spec.name not in dropped]
            message = f"Left out {', '.join(dropped)}: {reason}."
            yield fewer(asked, Problem("requirement-dropped", message))


def _blamed(failure: ProvisionError) -> set[str]:
    return failure.names if isinstance(failure, CondaClash) else set()


def _nearest_that_resolves(plan: Plan, root: Path, options: LockOptions) -> list[Fix]:
    names = [requirement.name for requirement in plan.request.requirements]
    if not (found := Loosener(plan, root, options.offline).loosen(names, names)):
        return []
    what = " and ".join(each.new or f"no {each.old.name}" for each in found)
    new = tuple(each.new for each in found if each.new)
    dropped = tuple(each.old.name for each in found if not each.new)
    edit = Edit(add={"requirements": new} if new else {}, drop=dropped)
    return [Fix(f"With {what} it resolves", edit)]
