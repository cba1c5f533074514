"""The GPUs on which a build may compute wrongly, for the hook to keep it off them."""

from typing import NamedTuple

from provisioner.catalog.compilers import Compiler
from provisioner.catalog.gpus import architectures, lowest_driver
from provisioner.catalog.releases import Release, version_key
from provisioner.catalog.stacks import Stack
from provisioner.planning.alternatives import Alternative, alternatives
from provisioner.planning.compatibility import best_source, is_too_new
from provisioner.planning.fixes import edit_of
from provisioner.problems import Edit
from provisioner.project.request import Request
from provisioner.system.host import Gpu, Host


class OpsNeeds(NamedTuple):
    """With less, the kernels that `--compiler` builds don't start, and few ops check for that."""

    cuda: int  # the major version that the driver must serve
    capability: int
    driver: str  # the first that does


class GpuGuard(NamedTuple):
    build: str  # in words
    # By the first capability of each generation that is too new, a command that gets its GPU.
    ways: dict[int, list[str]]
    ops: OpsNeeds | None = None


def guard_for_ours(
    release: Release, platform: str, stack: Stack, request: Request, name: str
) -> GpuGuard | None:
    """None if no GPU is too new. `name` is the environment's."""
    ways = {}
    for capability, host in _too_new(release, platform, stack).items():
        best = _best(release, host, request)
        if best and not best.build:  # which `upgrade` can't change
            ways[capability] = ["upgrade", "-n", name, *_options(best, release, host)]
        else:
            ways[capability] = ["doctor", "-n", name]
    return _guard(release, stack, ways)


def guard_for_theirs(release: Release, platform: str, stack: Stack, python: str) -> GpuGuard | None:
    """The same for an environment that is only repaired, and is known by its `python`."""
    ways = {}
    for capability, host in _too_new(release, platform, stack).items():
        best = _best(release, host, Request(release.minor))
        if best and not best.in_wsl:  # from where that Python can't be read
            ways[capability] = ["create", "--from", python, *_options(best, release, host)]
        else:
            ways[capability] = ["doctor", "--python", python]
    return _guard(release, stack, ways)


def needs_of_ops(compiler: Compiler, stack: Stack, platform: str) -> OpsNeeds | None:
    """None where TensorFlow itself needs as much."""
    major = version_key(compiler.nvcc)[0]
    if major == version_key(stack.cuda)[0]:
        return None
    return OpsNeeds(major, compiler.sm[0], lowest_driver(compiler.nvcc, platform))


def _too_new(release: Release, platform: str, stack: Stack) -> dict[int, Host]:
    """A machine for each such generation."""
    gpus = (Gpu(each.name, each.capability) for each in architectures())
    build = release.cuda_builds[platform]
    unsafe = (gpu for gpu in gpus if is_too_new(gpu, release, build, stack))
    return {gpu.capability: Host(platform, (gpu,)) for gpu in unsafe}


def _best(release: Release, host: Host, request: Request) -> Alternative | None:
    return next(iter(alternatives(release, host.platform, host, request).on_gpu), None)


def _options(choice: Alternative, release: Release, host: Host) -> list[str]:
    options = list(choice.options)
    if choice.kind == "mend":
        options.append("--patch-kernels")
    elif choice.kind == "as-asked" and not choice.in_wsl:  # only its libraries are too old
        options += ["--source", f"{host.platform}={best_source(host, release, host.platform)}"]
    for requirement in (edit_of(choice.fix) or Edit()).add.get("requirements", ()):
        options += ["--with", str(requirement)]  # a pin that held only for the old release
    return options


def _guard(release: Release, stack: Stack, ways: dict[int, list[str]]) -> GpuGuard | None:
    commands = {capability: ["provision", *words] for capability, words in ways.items()}
    return (
        GpuGuard(f"TensorFlow {release.minor} with CUDA {stack.cuda}", commands) if ways else None
    )
