"""`provision versions`."""

from dataclasses import asdict

from provisioner.catalog.platforms import platforms
from provisioner.cli import arguments
from provisioner.cli.arguments import JsonFlag
from provisioner.cli.render.output import emit, table
from provisioner.commands.versions import VersionRow, version_rows

_COLUMNS = "Release,Python,CUDA,cuDNN,Sources,GPU build on,Verified,Works here,Alternative"
_PROBLEMS = {
    "cpu-no-avx": "CPU has no AVX",
    "cpu-only": "CPU only",
    "platform-unsupported": "no build",
    "wsl-uncertain": "may fail under WSL2",
    "wsl-gpu-unsupported": "GPU unsupported under WSL2",
    "driver-too-old": "driver too old",
    "gpu-partly-unsupported": "not every GPU",
    "gpu-unsupported": "not this GPU",
    "slow-first-run": "slow first run",
    "system-runtime-too-old": "glibc too old",
    "windows-native-unsupported": "needs WSL2",
}


def versions(
    platform: arguments.PlatformOption = None,
    gpu: arguments.GpuOption = "",
    driver: arguments.DriverOption = "",
    as_json: JsonFlag = False,
) -> None:
    host = arguments.host(gpu, driver)
    here = host.platform if host.platform in platforms() else next(iter(platforms()))
    target = (*arguments.platforms(platform), here)[0]
    found = version_rows(host, target)
    rows = [_COLUMNS.split(","), *(_version_cells(row, target) for row in found)]
    if not (has_alternatives := any(row.way for row in found)):
        rows = [cells[:-1] for cells in rows]
    cards = ", ".join(map(str, host.gpus)) or "no NVIDIA GPU"
    notes = [
        f"Works here: {target} with {cards}" + (f", driver {host.driver}." if host.driver else "."),
        f"Verified, on {target} under a simulated driver: `real` ran on NVIDIA's libraries,",
        "`stand-ins` on stand-in libraries, and `locked` was only solved.",
    ]
    if has_alternatives:
        notes.append(
            "Alternative: the options of `create` that run that release's code on this GPU."
        )
    gpus = [{"name": gpu.name, "capability": gpu.capability} for gpu in host.gpus]
    machine = {"platform": target, "gpus": gpus, "driver": host.driver or None}
    data = {"host": machine, "releases": list(map(asdict, found))}
    emit(as_json, data, "\n".join([table(rows), "", *notes]))


def _version_cells(row: VersionRow, platform: str) -> list[str]:
    verdict = {True: "yes", False: "no", None: "-"}[row.suits]
    problems = ", ".join(_PROBLEMS[code] for code in row.problems)
    return [
        row.release,
        "-".join(dict.fromkeys([row.pythons[0], row.pythons[-1]])),
        row.cuda,
        row.cudnn,
        ", ".join(row.sources),
        ", ".join(name.removesuffix("-64") for name in row.platforms),
        row.verified.get(platform, "-"),
        f"{verdict} ({problems})" if problems else verdict,
        row.way or "",
    ]
