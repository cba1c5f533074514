"""What an environment gets once its packages are in: the hook, pip's constraints and activation."""

import os
from pathlib import Path

from provisioner.catalog.compilers import Compiler, compiler_for
from provisioner.catalog.programs import needs_of
from provisioner.catalog.stacks import stack_for
from provisioner.cuda.toolkit import Toolkit, environment_roots, find_toolkit
from provisioner.cuda.verdict import stack_of
from provisioner.environment.locked import LockedEnvironment
from provisioner.errors import ProvisionError
from provisioner.install.setup import pip_constraints
from provisioner.install.setup.activation import write_activation
from provisioner.install.setup.compiler import place_compiler
from provisioner.install.setup.hook import place_hook
from provisioner.install.setup.importable import place_importable
from provisioner.install.setup.kernel_patch import set_kernels
from provisioner.planning.gpu_guard import GpuGuard, guard_for_ours, needs_of_ops
from provisioner.python_env.distributions import installed_in, record_rows
from provisioner.system.files import link_or_copy, remove_file
from provisioner.system.prefix import python_in


def own_toolkit(locked: LockedEnvironment) -> Toolkit:
    if (source := locked.here.source) == "none":
        return Toolkit()
    roots = environment_roots(source, locked.prefix, locked.site_packages)
    toolkit = find_toolkit(needs_of(locked.release, locked.here.platform, source), roots)
    if toolkit.missing:
        raise ProvisionError(
            "library-missing",
            f"The locked packages lack {', '.join(toolkit.missing)}, which TensorFlow "
            f"{locked.release.minor} needs.",
            "Remove any requirement that changes an NVIDIA package, or use another source.",
        )
    return toolkit


def post_install(locked: LockedEnvironment, toolkit: Toolkit) -> list[Path]:
    """Write what belongs to no package. Returns the files whose loss breaks the environment."""
    python, site_packages = python_in(locked.prefix), locked.site_packages

    compiler = compiler_for(locked.release, locked.here.platform) if locked.here.compiler else None
    pip_constraints.constrain_pip(locked)
    hooked = place_hook(
        python,
        locked.prefix,
        site_packages,
        toolkit,
        isolate=True,
        release=locked.release,
        compat=locked.request.compat,
        own_packages=_own_packages(locked) if locked.request.compat else (),
        has_compiler=bool(compiler),
        guard=_guard(locked, toolkit, compiler),
        idle_gpu_way=_way_to_the_gpu(locked),
        msvc_folder=locked.prefix,
    )
    set_kernels(site_packages, patched=locked.release.is_patched and locked.here.source != "none")
    tools = place_compiler(locked.prefix, site_packages, compiler, toolkit) if compiler else []
    return [
        python,
        *hooked,
        *tools,
        *_place_python3(python),
        *place_importable(locked),
        *write_activation(locked.prefix, locked.name),
    ]


def _own_packages(locked: LockedEnvironment) -> list[str]:
    found = installed_in(locked.site_packages)
    own = (found[p.name] for p in locked.here.packages if p.folder and p.name in found)
    tops = {row[0].partition("/")[0].removesuffix(".py") for d in own for row in record_rows(d)}
    return sorted(filter(str.isidentifier, tops))


def _way_to_the_gpu(locked: LockedEnvironment) -> list[str]:
    """Empty unless it is this machine's choice, and not the project's, to go without CUDA."""
    if locked.no_cuda:
        return ["provision", "sync", "--cuda", "-n", locked.name]
    is_cpu_build = (
        locked.here.source == "none" and locked.here.platform in locked.release.cuda_builds
    )
    is_for_lack_of_a_card = is_cpu_build and locked.local.cuda is False
    return ["provision", "doctor", "-n", locked.name] if is_for_lack_of_a_card else []


def _guard(
    locked: LockedEnvironment, toolkit: Toolkit, compiler: Compiler | None
) -> GpuGuard | None:
    """Also under --no-cuda, where TensorFlow may still find libraries that the machine has."""
    release, platform = locked.release, locked.here.platform
    source = locked.for_platform(platform).source
    if source == "none" or platform not in release.cuda_builds:
        return None
    if source == "system":
        stack = stack_of(toolkit, release, platform, python_in(locked.prefix))
    else:
        stack = stack_for(release, platform, source)
    guard = guard_for_ours(release, platform, stack, locked.request, locked.name)
    if guard and compiler:
        return guard._replace(ops=needs_of_ops(compiler, stack, platform))
    return guard


def _place_python3(python: Path) -> list[Path]:
    """conda's Python for Windows lacks that name, so a script's `python3` would be another's."""
    if os.name != "nt":
        return []
    remove_file(python3 := python.with_name("python3.exe"))
    link_or_copy(python, python3)
    return [python3]
