"""`provision sync`."""

from pathlib import Path
from typing import Annotated

from provisioner.cli import arguments
from provisioner.cli.arguments import JsonFlag, NameOption, option
from provisioner.cli.render.output import reporter
from provisioner.cli.render.results import emit_result
from provisioner.commands import sync as command


def sync(
    name: NameOption = "",
    locked: Annotated[bool, option("Fail if the lock is stale.", "--locked")] = False,
    frozen: Annotated[bool, option("Use the lock as it is.", "--frozen")] = False,
    offline: Annotated[bool, option("Use only the cache.", "--offline")] = False,
    exact: Annotated[bool, option("Remove what was installed by hand.", "--exact")] = False,
    reinstall: Annotated[
        bool, option("Install every locked package again.", "--reinstall")
    ] = False,
    compile_bytecode: Annotated[
        bool,
        option("Compile what lacks bytecode: for an image or a cluster.", "--compile-bytecode"),
    ] = False,
    no_cuda: arguments.NoCudaFlag = False,
    cuda: Annotated[bool, option("Install NVIDIA's libraries again.", "--cuda")] = False,
    wsl: arguments.WslFlag = False,
    no_wsl: Annotated[bool, option("Bring it back from WSL2 to Windows.", "--no-wsl")] = False,
    prefix: arguments.PrefixOption = None,
    cuda_dir: arguments.CudaDirOption = None,
    bundle: Annotated[Path | None, option("Install from `export bundle`'s file.", "FILE")] = None,
    gpu: arguments.GpuOption = "",
    as_json: JsonFlag = False,
) -> None:
    """Install the environment from its lock, or from a `bundle`, and print what changed."""
    if locked and frozen:
        message = "--locked checks the lock; --frozen doesn't."
        raise arguments.conflicting_options(message, "--frozen", "--locked")
    if cuda and no_cuda:
        raise arguments.conflicting_options("--cuda undoes --no-cuda.", "--cuda", "--no-cuda")
    if wsl and no_wsl:
        raise arguments.conflicting_options("--no-wsl undoes --wsl.", "--wsl", "--no-wsl")

    local = arguments.local(
        prefix,
        cuda_dir,
        cuda=arguments.choice(on=cuda, off=no_cuda),
        wsl=arguments.choice(on=wsl, off=no_wsl),
    )
    options = command.SyncOptions(
        local=local,
        locked=locked,
        frozen=frozen,
        offline=offline,
        exact=exact,
        reinstall=reinstall,
        compile_bytecode=compile_bytecode,
    )
    if bundle:
        from provisioner.commands.bundle import sync_from_bundle

        result = sync_from_bundle(bundle, name, options, reporter)
    else:
        host = arguments.host_from_options(gpu, "") if gpu else None
        result = command.sync(name, options, reporter, host)
    emit_result(as_json, result)
