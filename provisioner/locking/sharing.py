"""Making room for packages that bring NVIDIA's wheels of their own, as torch does.

The wheels of two CUDA series install into the same folders, so an environment can hold only one.
Within TensorFlow's series, later versions than the verified ones do.
"""

from collections.abc import Callable
from dataclasses import replace

from provisioner.catalog.caps import Cap
from provisioner.catalog.components import CUDA_SERIES, components
from provisioner.errors import ProvisionError, tolerating
from provisioner.locking.model import Lock
from provisioner.locking.pypi_conflicts import Clash
from provisioner.locking.relaxing import Locked
from provisioner.planning.plan import Plan, Target
from provisioner.problems import Edit, Fix, Problem, adding
from provisioner.project.requirements import Requirement

_CONFLICTS = ("unsolvable", "cap-crossed")


def lock_with_one_cuda(plans: list[Plan], lock: Callable[[list[Plan]], Locked]) -> Locked:
    """Return `lock(plans)`, making sure that it holds NVIDIA's wheels of only one CUDA series.

    If a requirement brings another series, or conflicts with our wheels, it is locked again with
    those free to move up and the other series banned, and gains a warning. Raise `path-clash` if
    that fails too. Nothing is checked unless TensorFlow's own libraries come from pip.
    """
    requirements = plans[0].request.requirements
    has_rivals = requirements and any(map(_rival_names, plans[0].targets.values()))
    if not has_rivals:
        return lock(plans)

    try:
        plan, first_lock, warnings = lock(plans)
        culprits = _bringing_rivals(plan, first_lock)
        if not culprits:
            return plan, first_lock, warnings
    except Clash as clash:
        if clash.code not in _CONFLICTS or not any(map(_is_nvidias, clash.names)):
            raise
        culprits = [each.name for each in requirements if each.name in clash.names]
        if not culprits or any(map(_is_nvidias, culprits)):
            raise

    with tolerating(*_CONFLICTS):
        plan, shared, warnings = lock([_ready_to_share(each) for each in plans])
        message = (
            f"{', '.join(_pins(shared, culprits))} is taken, to share TensorFlow's CUDA "
            f"{_series(plan)}. NVIDIA's libraries are the versions that it asks for, which "
            "haven't been verified with this release."
        )
        return plan, shared, [*warnings, Problem("cuda-shared", message)]
    raise _refusal(plans[0], culprits, lock)


def _rival_names(target: Target) -> set[str]:
    """Return the names of NVIDIA's wheels for every other CUDA series than the target's.

    There are none unless TensorFlow's own libraries are wheels.
    """
    if not target.stack or target.source != "pip":
        return set()
    rows = [row for row in components().values() if row.pip]
    every = {name for row in rows for name in (row.pip, *map(row.wheel, CUDA_SERIES))}
    return every - {row.wheel(target.stack.cuda) for row in rows}


def _is_nvidias(name: str) -> bool:
    """Whether a package is the wheel of one of NVIDIA's libraries or tools, for any CUDA."""
    return any(row.pip and row.is_in(name) for row in components().values())


def _bringing_rivals(plan: Plan, lock: Lock) -> list[str]:
    """Return the names of the requirements that lead to a wheel of another CUDA series.

    Such a wheel would overwrite TensorFlow's libraries. So the caller locks again with that series
    banned, and names these requirements in its warning or refusal.
    """
    found = set()
    for platform, target in plan.targets.items():
        rivals = _rival_names(target)
        for requirement in plan.request.requirements:
            if lock.platforms[platform].with_dependencies([requirement.name]) & rivals:
                found.add(requirement.name)
    return sorted(found)


def _ready_to_share(plan: Plan) -> Plan:
    """Return the plan with our NVIDIA wheels free to move up, and other series' wheels banned."""
    reason = "it would overwrite TensorFlow's libraries"
    targets = {}
    for platform, target in plan.targets.items():
        requirements = [
            Requirement(each.replace("==", ">=")) if _is_nvidias(each.name) else each
            for each in target.stack_requirements
        ]
        bans = [Cap(name, "<0", reason) for name in _rival_names(target)]  # no version is below 0
        caps = [*target.caps, *bans]
        targets[platform] = replace(target, stack_requirements=requirements, caps=caps)
    return replace(plan, targets=targets)


def _series(plan: Plan) -> str:
    """Return the major version of the plan's CUDA, such as "12"."""
    return plan.release.cuda.split(".")[0]


def _pins(lock: Lock, names: list[str]) -> list[str]:
    """Return `name==version` for those of `names` that the lock has, or `names` if it has none."""
    found = (p for locked in lock.platforms.values() for p in locked.of("pip").values())
    pins = {p.name: f"{p.name}=={p.version}" for p in found if p.name in names}
    return list(pins.values()) or names


def _refusal(
    plan: Plan, culprits: list[str], lock: Callable[[list[Plan]], Locked]
) -> ProvisionError:
    """Return the error for the requirements named in `culprits`, which can't share our CUDA.

    If `lock` succeeds with any versions of them, the first fix names those.
    """
    request = plan.request
    asked = [each for each in request.requirements if each.name in culprits]

    fixes = []
    unpinned = tuple(
        Requirement(each.name) if each in asked and each.parsed else each
        for each in request.requirements
    )
    if unpinned != request.requirements:
        unpinned_plan = replace(plan, request=replace(request, requirements=unpinned))
        with tolerating(*_CONFLICTS):
            _, shared, _ = lock([_ready_to_share(unpinned_plan)])
            fixes.append(Fix("This one can", adding(*_pins(shared, culprits))))

    on_cpu = Edit(add={"sources": dict.fromkeys(plan.targets, "none")})
    return ProvisionError(
        "path-clash",
        f"{' and '.join(asked)} can't share an environment with TensorFlow {plan.tensorflow}: it "
        f"needs other NVIDIA libraries than those of CUDA {_series(plan)} that TensorFlow runs on, "
        "and they would overwrite each other.",
        *fixes,
        Fix(f"Leave the GPU to {' and '.join(culprits)}", on_cpu, "TensorFlow runs on the CPU"),
    )
