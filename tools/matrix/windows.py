"""The Windows rows: under Wine, or only locked from Linux."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from provisioner.catalog import stacks
from provisioner.catalog.releases import releases
from tests.support import verify
from tests.support.cli import Folder
from tests.support.toolkits import stand_in_channel, stand_in_toolkit
from tests.support.windows_channel import windows_channel
from tests.support.wine import Wine
from tests.windows.folder import WindowsFolder
from tools.matrix.case import Case, Python

WINDOWS = "win-64"
# Of the releases whose libraries no wheel has, these are installed; the others are only locked.
ON_STAND_INS = {"1.5": ("conda", "system"), "1.12": ("conda", "system"), "1.15": ("conda",)}


def cases() -> Iterator[Case]:
    for minor, release in releases().items():
        if WINDOWS not in release.cuda_builds:
            continue
        if "pip" in stacks.sources(release):
            yield Case(WINDOWS, minor, "pip", run)
            if stacks.sources(release)[0] == "conda":
                # NVIDIA's real DLLs, but of a later CUDA 11 and in packages that we built.
                yield Case(WINDOWS, minor, "conda", run, "stand-ins")
        elif minor in ON_STAND_INS:
            for source in ON_STAND_INS[minor]:
                yield Case(WINDOWS, minor, source, run_on_stand_ins, "stand-ins")
        else:
            yield Case(WINDOWS, minor, "conda", lock, "locked")


def create(wine: Wine, case: Case, path: Path, cache: Path, *options: str | Path) -> Python:
    folder = WindowsFolder(wine, path, {"PROVISION_CACHE_DIR": cache, **verify.RTX_20})
    folder.provision("create", *case.arguments, *options)
    return partial(folder.python, name=f"tf-{case.minor}")


def run(case: Case, path: Path, cache: Path) -> list[str]:
    options = ["--channel", str(windows_channel())] if case.source == "conda" else []
    with Wine() as wine:
        python = create(wine, case, path, cache, *options)
        return list(verify.verify(python, case.minor, WINDOWS))


def run_on_stand_ins(case: Case, path: Path, cache: Path) -> list[str]:
    options = ["--channel", stand_in_channel(path.parent / "channel", case.minor, WINDOWS)]
    if case.source == "system":
        folders = stand_in_toolkit(path.parent / "toolkit", case.minor, WINDOWS)
        options = [word for folder in folders for word in ("--cuda-dir", folder)]
    with Wine() as wine:
        python = create(wine, case, path, cache, *options)
        if not releases()[case.minor].cuda_builds[WINDOWS].linked:
            return list(verify.verify(python, case.minor, WINDOWS))
        # These builds call CUDA while they are imported, which a stand-in can't answer. `create`
        # has loaded each library by name in the environment's own Python.
        verify.dependencies_agree(python)
        return ["libraries", "pip check"]


def lock(case: Case, path: Path, cache: Path) -> list[str]:
    channel = stand_in_channel(path.parent / "channel", case.minor, WINDOWS)
    folder = Folder(path, {"PROVISION_CACHE_DIR": cache})
    folder.provision("create", *case.arguments, "--platform", WINDOWS, "--channel", channel)
    return ["lock"]
