"""`provision create`."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from provisioner.catalog.builds import BUILD_NAMES
from provisioner.catalog.names import canonical
from provisioner.catalog.platforms import platforms
from provisioner.cli import arguments
from provisioner.cli.arguments import GPUS, PACKAGES, JsonFlag, Words, option
from provisioner.cli.render import results
from provisioner.cli.render.models import loading_lines
from provisioner.cli.render.output import emit, reporter, shown, styled
from provisioner.commands import create as command
from provisioner.cuda.check import Checked
from provisioner.planning.wsl import linux_for_windows
from provisioner.problems import Command
from provisioner.project.project import Project
from provisioner.system.prefix import this_platform
from provisioner.system.wsl import in_our_distribution
from provisioner.workflow.result import EnvironmentResult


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
    typed = arguments.request_in(context)  # --tf, --python and the others that fill a field
    if wsl:
        typed = linux_for_windows(typed)
    if cuda_dir:
        typed = replace(typed, sources=dict.fromkeys(platforms(), "system") | typed.sources)
    if cuda_dir and typed.sources.get(this_platform(), "system") != "system":
        message = "--cuda-dir and --source both say where CUDA is from."
        raise arguments.exclusive(message, "--source", "--cuda-dir")
    left_out = tuple(map(canonical, arguments.plain(without, "package name")))
    if left_out and not from_path:
        raise arguments.exclusive(
            "--without needs --from, whose packages it leaves out.", "--without"
        )
    name, is_in_wsl = name.strip(), wsl or in_our_distribution()
    local = arguments.local(prefix, cuda_dir, False if no_cuda else None, is_in_wsl)
    options = command.CreateOptions(
        typed, name, from_path, left_out, local, no_install=no_install, force=force, importing=True
    )
    host = arguments.host(gpu, driver, wsl=wsl)
    if dry_run:
        stored, _, plan = command.prepare(options, Project.find(), host, reporter)
        name = stored.name
        lines = [command.summary(name, plan), *loading_lines(reporter.recorded)]
        text = "\n".join([*lines, "This was a dry run: nothing was written."])
        emit(as_json, {"name": name, **results.plan_data(plan)}, text)
        return
    result = command.create(options, host, reporter)
    emit(as_json, results.result_data(result), _created_text(result))
    if result.plan and result.plan.alternatives and not host.elsewhere:
        hopeless = result.plan.warnings[-1]  # its options have scrolled away by now
        again = f"{hopeless.message} The options are above; --source none runs it on the CPU."
        reporter.show(hopeless._replace(message=again), [])


def _created_text(result: EnvironmentResult) -> str:
    project, name = result.project, result.name
    what = f"{name}: TensorFlow {result.tensorflow} on Python {result.python}"
    lines = [styled(f"{'Ready' if result.prefix else 'Locked'} {what}", "green")]
    if result.failing:
        lines = [
            styled(
                f"Installed {what}, but this doesn't work: {', '.join(result.failing)}", "yellow"
            )
        ]
    if result.checked:
        lines += [
            f"  in {shown(result.prefix)}",
            f"  {_checked_text(result.checked, result)}",
        ]
    lines += [*results.by_hand_lines(result), *loading_lines(reporter.recorded)]
    if result.lock_written:
        lines.append(f"Commit provision.toml and {project.lock_path(name).name} to share it.")
    targets = result.plan.targets if result.plan else {}
    is_for_here = this_platform() in targets or Project(project.root).local(name).wsl
    where = "" if is_for_here else f", on {' or '.join(targets)}"
    step = Command("shell" if result.prefix else "sync", name=name)
    if result.program:
        path = Path(_relative(result.program)).as_posix()
        path = f"./{path}" if path.startswith("-") else path
        step = Command("fix", ("python", path) if path.endswith(".py") else (path,), name)
    return "\n".join([*lines, f"Next{where}: {styled(reporter.command(step))}"])


def _relative(path: Path) -> str:
    with suppress(ValueError):  # on another drive
        return os.path.relpath(path)
    return str(path)


def _checked_text(checked: Checked, result: EnvironmentResult) -> str:
    accelerator = result.plan.targets[this_platform()].build.accelerator if result.plan else "cpu"
    needs = result.import_needs
    first = (
        f"Python starts, but TensorFlow needs {needs} to import" if needs else "TensorFlow imports"
    )
    if result.add_ons:
        first += (
            f", and so do{'es' if len(result.add_ons) == 1 else ''} {', '.join(result.add_ons)}"
        )
    if not checked.libraries and accelerator not in ("cpu", "cuda"):
        return f"checked: {first}. Whether {accelerator} finds a GPU wasn't checked"
    if not checked.libraries and accelerator == "cuda":
        return f"checked: {first}. Without NVIDIA's libraries, it uses the CPU on this machine"
    if not checked.libraries:
        return f"checked: {first}. This environment is for the CPU only"
    facts = [first, f"{len(checked.libraries)} NVIDIA libraries load"]
    if checked.cudnn_parts:
        facts.append(f"so do the {len(checked.cudnn_parts)} sub-libraries of cuDNN {checked.cudnn}")
    elif checked.cudnn:
        facts.append(f"cuDNN is {checked.cudnn}")
    tools = {"ptxas": "ptxas runs", "libdevice": "libdevice is in place"}
    tools["nvcc"] = "nvcc builds a kernel"
    return "checked: " + "; ".join([*facts, *(tools[name] for name in checked.tools)])
