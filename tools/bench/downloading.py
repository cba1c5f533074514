"""At 100 Mbit/s: one lock with and without NVIDIA's libraries, and the bytes that each fetches."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools.bench.contestants import PROVISION, Contestant, clear
from tools.bench.peers import Peers
from tools.bench.slow_link import Link, slow_link
from tools.bench.table import row


def over_a_slow_link(root: Path) -> None:
    with slow_link(link := Link(100e6 / 8)) as proxy:

        def measure(name: str, install: Callable[[], float]) -> tuple[str, float]:
            before, seconds = link.carried, install()
            return f"{name} ({(link.carried - before) / 1e6:.0f} MB)", seconds

        def provision(*arguments: str) -> tuple[str, float]:
            return measure(f"`{' '.join(arguments)}`", lambda: ours.run(*arguments).seconds)

        ours = Contestant(root / "ours", PROVISION, "2.10", proxy)
        created = provision("create", "--tf", "2.10", "--source", "pip")
        locked, lock_text, theirs = ours.locked(), ours.lock_path.read_bytes(), {}
        clear(root / "ours" / "cache", ours.folder / ".provision")
        flags = ("--no-cuda", "--cuda", "--no-cuda", "--cuda")
        without, *switches = [provision("sync", "--locked", flag) for flag in flags]
        assert ours.lock_path.read_bytes() == lock_text
        for name, install in (
            ("micromamba + uv", Peers.micromamba_then_uv),
            ("pixi", Peers.pixi_cold),
        ):
            clear(*root.iterdir())
            peer, seconds = measure(name, partial(install, Peers(root / "peers", locked, proxy)))
            theirs[peer] = seconds
    for what, seconds in (created, without):
        row(f"{what}, empty cache, at 100 Mbit/s", seconds, 1.0, theirs)
    for what, seconds in switches:
        print(f"| then {what} | {seconds:.3g} s | | | |", flush=True)
