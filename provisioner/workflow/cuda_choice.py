"""On a machine with no NVIDIA card, offering to leave NVIDIA's libraries out."""

from collections.abc import Callable
from dataclasses import replace

from provisioner.environment.locked import LockedEnvironment
from provisioner.environment.state import State, read_state
from provisioner.install.fetching import missing_from_cache
from provisioner.locking.model import Package
from provisioner.planning.compatibility import has_no_card
from provisioner.reporting import Reporter, plural, size_text
from provisioner.system.host import Host


def offer_no_cuda(
    locked: LockedEnvironment, reporter: Reporter, find_host: Callable[[], Host]
) -> LockedEnvironment:
    new = _about_to_be_installed(locked)
    if not new or not has_no_card(find_host()):
        return locked
    conda, pip = ([p for p in new if p.manager == manager] for manager in ("conda", "pip"))
    downloads = missing_from_cache(conda, pip)
    size = sum(package.size for package in downloads)
    reporter.record("no_cuda_saves_bytes", size)
    saving = f"and save downloading {size_text(size) if size else 'them'}"
    reporter.say(
        f"No NVIDIA GPU was found. --no-cuda would leave out {plural(len(new), 'NVIDIA package')} "
        f"on this machine alone, {saving if downloads else 'though they are in the cache'}."
    )
    if not (downloads and reporter.can_ask):
        return locked
    wanted = not reporter.confirm("Leave them out?", unattended=False)
    return replace(locked, local=replace(locked.local, cuda=wanted))


def without_cuda_if_no_card(locked: LockedEnvironment, host: Host) -> LockedEnvironment:
    """The same choice, made without asking. The hook speaks up if a GPU turns up later."""
    before = locked.project.requests.get(locked.name, locked.request)
    sources = [request.sources.get(host.platform) for request in (before, locked.request)]
    becomes_cpu_build = locked.local.cuda is None and sources[0] != sources[1] == "none"
    if has_no_card(host) and (becomes_cpu_build or _about_to_be_installed(locked)):
        return replace(locked, local=replace(locked.local, cuda=False))
    return locked


def _about_to_be_installed(locked: LockedEnvironment) -> list[Package]:
    """NVIDIA's packages that the environment lacks, unless this machine has chosen already."""
    if locked.local.cuda is not None or not locked.is_installable:
        return []
    state = read_state(locked.prefix) or State()
    installed = {*state.conda.values(), *state.pip.values()}
    return [package for package in locked.spare_packages if package.identity not in installed]
