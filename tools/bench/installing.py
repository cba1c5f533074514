"""Cold, warm and idle commands on real TensorFlow."""

import os
import statistics
import sys
from pathlib import Path

from tests.support.cli import Folder, run
from tools.bench.contestants import PROVISION, ROUNDS, WARM_ROUNDS, Contestant, clear, contestants
from tools.bench.measure import disk_bytes, median, timed
from tools.bench.peers import Peers
from tools.bench.table import compared, row

_IMPORT = ("run", "python", "-c", "import tensorflow")
_CHECKOUT = Path(__file__).parents[2]


def install(root: Path, minor: str, source: str, target: float) -> None:
    create, every = ("create", "--tf", minor, "--source", source), contestants(root, minor)
    peers = cold(root, every, create, target)
    warm(every, peers, minor)
    clear(peers.root)
    in_the_environment(root, every["ours"], create)


def cold(root: Path, every: dict[str, Contestant], create: tuple[str, ...], target: float) -> Peers:
    """`create` also compiles and imports TensorFlow, so two more rows compare like with like.

    The last round's caches and environments stay.
    """
    ours, minor, peak = every["ours"], create[2], 0.0
    rounds, imported, installed, floors = [], [], [], []
    bare = Contestant(root / "bare", PROVISION, minor, {"PROVISION_COMPILE_BYTECODE": 0})
    for number in range(ROUNDS):
        clear(*root.iterdir())
        used = {}
        # We go before the peers and are watched, so a cold mirror and the watching count against
        # us. A baseline takes turns with us at going first.
        for key, each in list(every.items())[:: -1 if number % 2 else 1]:
            used[key] = each.run(*create, watch_memory=True)
            clear()
        peak = max(peak, used["ours"].peak_megabytes)
        installing = bare.run(*create, "--no-install").seconds + bare.run("sync").seconds
        clear(root / "bare")
        peers = Peers(root / "peers", ours.locked())
        theirs = {"micromamba + uv": peers.micromamba_then_uv()}
        imports = {"micromamba + uv": peers.first_import(peers.mamba_prefix)}
        clear(peers.root)
        peers = Peers(root / "peers", ours.locked())
        theirs["pixi"], imports["pixi"] = peers.pixi_cold(), peers.first_import(peers.pixi_prefix)
        times = {key: usage.seconds for key, usage in used.items()}
        rounds.append(times | theirs)
        imported.append(times | {peer: theirs[peer] + imports[peer] for peer in theirs})
        installed.append({"ours": installing} | theirs)
        floors.append({"ours": used["ours"].cpu_seconds / (os.cpu_count() or 1)} | theirs)
    compared(f"`create`, empty cache, {minor} from {create[4]}", rounds, target)
    compared("the same, with the peers' first import", imported, target)
    compared("locking and installing alone, with no bytecode or import", installed, target)
    compared("`create`'s floor: its CPU time over the cores", floors, target)
    row(f"largest process in that `create`, {minor}", peak, 400, unit="MB")
    return peers


def warm(every: dict[str, Contestant], peers: Peers, minor: str) -> None:
    def beside_pixi(arguments: list[str], pixis: list[str], *, afresh: bool) -> dict[str, float]:
        times = {}
        for key, each in every.items():
            clear(*[each.folder / ".provision"] * afresh)
            times[key] = each.run(*arguments).seconds
        clear(*[peers.root / ".pixi"] * afresh)
        return times | {"pixi": timed([peers.pixi, *pixis], peers.root, peers.env).seconds}

    rebuilds, floors, checked, imports, ours = [], [], [], [], every["ours"]
    for number in range(WARM_ROUNDS):
        rebuilds.append(beside_pixi(["sync", "--locked"], ["install", "--locked"], afresh=True))
        floors.append({"ours": least_rebuild(ours), "pixi": rebuilds[-1]["pixi"]})
        checked.append(floors[-1] | {"ours": least_rebuild(ours, "checked")})
        if number < ROUNDS:
            theirs = peers.first_import(peers.pixi_prefix)
            imports.append({"ours": ours.run(*_IMPORT).seconds, "pixi": theirs})
    compared(f"`sync --locked`, warm cache, {minor}", rebuilds, 1.0)
    compared("its floor: starting Python, then rattler and uv alone", floors, 1.0)
    compared("the same, reading the lock and checking the cache for damage", checked, 1.0)
    compared("the first import after it", imports, 1.0)
    for arguments, pixis in ((["sync"], ["install"]), (["run", "true"], ["run", "true"])):
        idle = [beside_pixi(arguments, pixis, afresh=False) for _ in range(21)]
        compared(f"`{' '.join(arguments)}` with nothing to do, {minor}", idle, 1.5)
    helping = [{key: each.run("--help").seconds for key, each in every.items()} for _ in range(21)]
    compared(f"`--help`, {minor}", helping, 0.2)


def least_rebuild(ours: Contestant, *mode: str) -> float:
    """With the libraries that read the lock and guard the project, and none of our modules."""
    clear(prefix := ours.folder / "floor")
    starting = timed([sys.executable, "-c", "import filelock, yaml"], _CHECKOUT).seconds
    command = [sys.executable, "-m", "tools.bench.engines_alone", ours.lock_path, prefix, *mode]
    return starting + float(run(command, cwd=_CHECKOUT, env=ours.folder.env, check=True).stdout)


def in_the_environment(root: Path, ours: Contestant, create: tuple[str, ...]) -> None:
    name, minor = ours.name, ours.name.removeprefix("tf-")
    row(
        f"the hook, in `python -c pass`, {minor}",
        hook_milliseconds(ours.folder, name),
        3,
        unit="ms",
    )
    before = disk_bytes(root)
    libraries = ours.folder.prefix(name).rglob("libcu*.so*")
    cuda = sum(path.stat().st_size for path in libraries if not path.is_symlink())
    ours.run(*create, "--name", "second")
    share = 100 * (disk_bytes(root) - before) / cuda
    row(f"a second environment's disk, of the CUDA stack's, {minor}", share, 10, unit="%")


def hook_milliseconds(folder: Folder, name: str) -> float:
    """With the hook's files and without them, in turns, so that drift cancels out."""
    (site_packages,) = {path.resolve() for path in folder.prefix(name).glob("lib/*/site-packages")}
    files = [site_packages / "_provision_hook.pth", site_packages / "sitecustomize.py"]
    python, differences = [folder.prefix(name) / "bin/python", "-c", "pass"], []
    for _ in range(40):
        hooked = median(python, folder.path)
        for file in files:
            file.rename(f"{file}.off")
        differences.append(hooked - median(python, folder.path))
        for file in files:
            Path(f"{file}.off").rename(file)
    return 1000 * statistics.median(differences)
