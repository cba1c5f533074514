"""`outdated`: what could move, and what holds each of the rest. Nothing is written."""

from dataclasses import dataclass, field
from functools import partial

from provisioner.catalog.releases import minor_of
from provisioner.locking.graph import Node
from provisioner.locking.locker import make_lock
from provisioner.locking.model import LockOptions, PlatformLock
from provisioner.locking.newer import NewerVersions, Newest, is_newer
from provisioner.locking.reasons import Reason
from provisioner.planning.plan import BOOTSTRAP, make_plan
from provisioner.reporting import Reporter
from provisioner.system.host import Host
from provisioner.system.prefix import this_platform
from provisioner.system.processes import run_together
from provisioner.workflow.inspection import Inspection

_AT_ONCE = 4


@dataclass
class Outdated:
    node: Node
    possible: str  # what `lock --upgrade-package` gives; the locked version if it can't move
    newest: str
    held_by: list[Reason] = field(default_factory=list)  # what keeps `possible` below `newest`

    @property
    def can_move(self) -> bool:
        return self.possible != self.node.version


def find_outdated(lock: Inspection, packages: list[str], reporter: Reporter) -> list[Outdated]:
    nodes = [node for package in packages for node in lock.find(package, "outdated")]
    nodes = list(dict.fromkeys(nodes)) or [n for n in lock.graph.nodes if _is_of_interest(lock, n)]
    reporter.say(f"Looking for newer versions for Python {lock.stored.request.python}")
    registries = NewerVersions(lock.reasons, lock.stored.project.root)
    newest = registries.newest(nodes)
    tensorflow = newest.pop(lock.graph.tensorflow, None)
    moved = _upgraded(lock, [node.name for node in newest])
    versions = {name: package.version for name, package in moved.of("pip").items()}
    found = []
    for node, latest in newest.items():
        # One that is no longer needed once the others have moved stays as it is until then.
        now = moved.of(node.package.manager).get(node.name, node.package).version
        found.append(Outdated(node, now if is_newer(node, now) else node.version, latest.version))

    def explain(each: Outdated) -> None:
        known = {each.node.name: each.possible} | versions
        each.held_by = registries.holding(each.node, newest[each.node], known)

    run_together([partial(explain, e) for e in found if e.possible != e.newest], _AT_ONCE)
    found.sort(key=lambda each: each.node.name)
    return [_tensorflow(lock, tensorflow), *found] if tensorflow else found


def _is_of_interest(lock: Inspection, node: Node) -> bool:
    """Not conda's system libraries, nor what only `upgrade` moves, unless they are named."""
    kinds = {reason.kind for reason in lock.reasons.asked.get(node, ())}
    if "release" in kinds and "request" not in kinds:
        return False
    if not node.is_conda:
        return True
    is_distribution = node in lock.graph.distributions.values() and node.name not in BOOTSTRAP
    return node.name != "python" and (is_distribution or "request" in kinds)


def _upgraded(lock: Inspection, names: list[str]) -> PlatformLock:
    options, stored = LockOptions(upgrade_packages=tuple(names)), lock.stored
    made, _ = make_lock(lock.reasons.plan, stored.project.root, stored.lock, options)
    return made.platforms[lock.platform]


def _tensorflow(lock: Inspection, newest: Newest) -> Outdated:
    """Another release would change everything else, so only its patches count as possible."""
    node, stored = lock.graph.tensorflow, lock.stored
    patch = make_plan(stored.request, Host(this_platform())).tensorflow
    is_patch = minor_of(patch) == minor_of(stored.tensorflow) and is_newer(node, patch)
    possible = patch if is_patch else node.version
    asked = [reason for reason in lock.reasons.asked[node] if reason.kind in ("request", "fix")]
    held_by = [] if possible == newest.version else asked
    return Outdated(node, possible, newest.version, held_by)
