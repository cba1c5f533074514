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
    """What the ops that `--compiler` builds need of the driver and the card.

    With less, their kernels don't start, and few ops check for that.
    """

    cuda: int  # the major version that the driver must serve
    capability: int  # the lowest that nvcc compiles for
    driver: str  # the first driver that serves that CUDA


class GpuGuard(NamedTuple):
    """What the hook must know to hide the GPUs that are too new for a build, and to say why."""

    build: str  # in words: "TensorFlow 1.15 with CUDA 10.0"
    # By the first capability of each generation that is too new, a command that gets its GPU.
    commands: dict[int, list[str]]
    ops: OpsNeeds | None = None


def guard_for_ours(
    release: Release, platform: str, stack: Stack, request: Request, name: str
) -> GpuGuard | None:
    """Return the guard for our environment called `name`, or None if no GPU is too new for it.

    It covers every generation in the catalog, whatever this machine has. For each it suggests an
    `upgrade` to the best alternative, or `doctor` if there is none or that is another vendor's
    build.
    """
    commands = {}
    for capability, host in _too_new(release, platform, stack).items():
        best = _best_alternative(release, host, request)
        if best and not best.build:  # `upgrade` can't change the build
            commands[capability] = ["upgrade", "-n", name, *_options(best, release, host)]
        else:
            commands[capability] = ["doctor", "-n", name]
    return _guard(release, stack, commands)


def guard_for_theirs(release: Release, platform: str, stack: Stack, python: str) -> GpuGuard | None:
    """Return the guard for an environment that we only repair, or None if no GPU is too new.

    `python` is the path of its interpreter. For each such generation in the catalog it suggests a
    `create --from` that environment with the best alternative, or `doctor` if there is none or that
    is in WSL2.
    """
    commands = {}
    for capability, host in _too_new(release, platform, stack).items():
        best = _best_alternative(release, host, Request(release.minor))
        if best and not best.in_wsl:  # that Python can't be read from inside WSL2
            commands[capability] = ["create", "--from", python, *_options(best, release, host)]
        else:
            commands[capability] = ["doctor", "--python", python]
    return _guard(release, stack, commands)


def needs_of_ops(compiler: Compiler, stack: Stack, platform: str) -> OpsNeeds | None:
    """Return what the compiler's ops need to run, or None where TensorFlow itself needs as much."""
    major = version_key(compiler.nvcc)[0]
    if major == version_key(stack.cuda)[0]:
        return None
    return OpsNeeds(major, compiler.sm[0], lowest_driver(compiler.nvcc, platform))


def _too_new(release: Release, platform: str, stack: Stack) -> dict[int, Host]:
    """Return a made-up host for each generation of GPU that is too new, by its first capability."""
    gpus = (Gpu(each.name, each.capability) for each in architectures())
    build = release.cuda_builds[platform]
    unsafe = (gpu for gpu in gpus if is_too_new(gpu, release, build, stack))
    return {gpu.capability: Host(platform, (gpu,)) for gpu in unsafe}


def _best_alternative(release: Release, host: Host, request: Request) -> Alternative | None:
    """Return the alternative that the hook will suggest when it hides a GPU, if there is one.

    `host` isn't this machine. It is made up, with a GPU of one generation that is too new.
    """
    return next(iter(alternatives(release, host.platform, host, request).on_gpu), None)


def _options(choice: Alternative, release: Release, host: Host) -> list[str]:
    """Return the command-line options that move an environment of `release` to an alternative."""
    options = list(choice.options)
    if choice.kind == "mend":
        options.append("--patch-kernels")
    elif choice.kind == "as-asked" and not choice.in_wsl:  # only its libraries are too old
        options += ["--source", f"{host.platform}={best_source(host, release, host.platform)}"]
    for requirement in (edit_of(choice.fix) or Edit()).add.get("requirements", ()):
        options += ["--with", str(requirement)]  # a pin that held only for the old release
    return options


def _guard(release: Release, stack: Stack, arguments: dict[int, list[str]]) -> GpuGuard | None:
    """Return the guard that suggests `provision` with these arguments, by capability.

    Return None if there are none, since no GPU is too new then.
    """
    if not arguments:
        return None
    commands = {capability: ["provision", *words] for capability, words in arguments.items()}
    return GpuGuard(f"TensorFlow {release.minor} with CUDA {stack.cuda}", commands)
