"""`provision create`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from provisioner.catalog.builds import BUILD_NAMES
from provisioner.catalog.platforms import platforms
from provisioner.cli import arguments
from provisioner.cli.arguments import GPUS, PACKAGES, JsonFlag, Words, option
from provisioner.cli.render import results
from provisioner.cli.render.creating import created_text, dry_run_text
from provisioner.cli.render.output import emit, reporter
from provisioner.commands import create as command
from provisioner.planning.wsl import linux_for_windows
from provisioner.project.project import Project
from provisioner.project.request import Request
from provisioner.system.prefix import this_platform
from provisioner.system.wsl import in_our_distribution


def create(
    context: typer.Context,
    tf: Annotated[str, option('The release: 2.4, 2.4.1, ">=2.4,<2.7" or latest.', "VERSION")] = "",
    from_path: Annotated[
        Path | None, option("A repository, a file, or an environment.", "--from", "PATH")
    ] = None,
    python: Annotated[str, option("Default: the newest that works.", "VERSION")] = "",
    with_: Annotated[
        Words, option("Also install this from PyPI; repeatable.", "--with", "REQ")
    ] = None,
    source: arguments.SourceOption = None,
    wsl: arguments.WslFlag = False,
    name: Annotated[str, option("Default: tf-MAJOR.MINOR.", "--name", "-n", "NAME")] = "",
    platform: arguments.PlatformOption = None,
    with_conda: Annotated[
        Words, option("Also install this from conda; repeatable.", "SPEC", group=PACKAGES)
    ] = None,
    channel: Annotated[
        Words, option("Search this conda channel after conda-forge.", "NAME", group=PACKAGES)
    ] = None,
    cuda_dir: arguments.CudaDirOption = None,
    prefix: arguments.PrefixOption = None,
    as_of: Annotated[
        str, option("Take PyPI's packages as of this day, or now.", "DATE", group=PACKAGES)
    ] = "",
    override: Annotated[
        Words, option("Use this whatever other packages ask for.", "REQ", group=PACKAGES)
    ] = None,
    importable: Annotated[
        Words, option("Import this package's folder where it lies.", "DIR", group=PACKAGES)
    ] = None,
    without: Annotated[
        Words, option("Leave this out of what --from finds.", "NAME", group=PACKAGES)
    ] = None,
    build: Annotated[
        Words, option(f"Whose TensorFlow: {', '.join(BUILD_NAMES)}.", "BUILD", group=GPUS)
    ] = None,
    compat: arguments.CompatOption = "",
    patch_kernels: arguments.PatchKernelsFlag = False,
    compiler: arguments.CompilerFlag = False,
    ignore_cap: arguments.IgnoreCapOption = None,
    gpu: arguments.GpuOption = "",
    driver: arguments.DriverOption = "",
    no_cuda: arguments.NoCudaFlag = False,
    no_install: arguments.NoInstallFlag = False,
    dry_run: Annotated[bool, option("Only show the plan.", "--dry-run")] = False,
    force: Annotated[bool, option("Replace one of the same name.", "--force")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check the options, create the environment or with `dry_run` only plan it, and print that."""
    typed = _typed_request(context, wsl=wsl, has_cuda_dir=bool(cuda_dir))
    left_out = arguments.package_names(without)
    if left_out and not from_path:
        message = "--without needs --from, whose packages it leaves out."
        raise arguments.conflicting_options(message, "--without")
    local = arguments.local(
        prefix, cuda_dir, cuda=False if no_cuda else None, wsl=wsl or in_our_distribution()
    )
    options = command.CreateOptions(
        typed=typed,
        name=name.strip(),
        from_path=from_path,
        without=left_out,
        local=local,
        no_install=no_install,
        force=force,
        importing=True,
    )
    host = arguments.host_from_options(gpu, driver, wsl=wsl)

    if dry_run:
        stored, _, plan = command.plan_environment(options, Project.find(), host, reporter)
        text = dry_run_text(command.plan_summary(stored.name, plan))
        emit(as_json, {"name": stored.name, **results.plan_data(plan)}, text)
        return

    result = command.create(options, host, reporter)
    emit(as_json, results.result_data(result), created_text(result))
    if result.plan and result.plan.alternatives and not host.elsewhere:
        # The warning that no GPU will run it has scrolled away by now, with its options.
        warning = result.plan.warnings[-1]
        reminder = f"{warning.message} The options are above; --source none runs it on the CPU."
        reporter.show(warning._replace(message=reminder), [])


def _typed_request(context: typer.Context, *, wsl: bool, has_cuda_dir: bool) -> Request:
    """Return the request that --tf, --python and the other options for its fields describe.

    With --wsl, it is for Linux in place of Windows. With --cuda-dir, its source is the user's
    toolkit, and another source for this machine is refused.
    """
    typed = arguments.request_in(context)
    if wsl:
        typed = linux_for_windows(typed)
    if has_cuda_dir:
        typed = replace(typed, sources=dict.fromkeys(platforms(), "system") | typed.sources)
        if typed.sources.get(this_platform(), "system") != "system":
            message = "--cuda-dir and --source both say where CUDA is from."
            raise arguments.conflicting_options(message, "--source", "--cuda-dir")
    return typed
