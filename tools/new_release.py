"""Adding the versions that the index has and the catalog lacks, with all that follows from them."""

import json
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from provisioner.catalog import data
from provisioner.catalog.releases import minor_of, releases, version_key
from provisioner.catalog.unverified import newest_verified, tables_for
from provisioner.engines.http import download
from provisioner.engines.uv import default_index
from provisioner.system.cache import scratch_folder
from provisioner.workflow.newer_releases import newer_on_index
from tools.catalog import on_pypi, published
from tools.wheel_facts import read_wheel

DATA = Path(data.__file__).parent


def add_rows() -> list[str]:
    """To releases.toml and stacks.toml. Returns the versions."""
    found = newer_on_index(SpecifierSet())
    for version, wheels in found.items():
        row = _patch_row(version, sorted(wheels, key=version_key))
        if (minor := minor_of(version)) in releases():
            lines = (DATA / "releases.toml").read_text("utf-8").splitlines(keepends=True)
            last = max(n for n, line in enumerate(lines) if line.startswith(f'patches."{minor}.'))
            lines.insert(last + 1, row)
            (DATA / "releases.toml").write_text("".join(lines), "utf-8")
        else:
            _add_release(minor, row, max(wheels.values()))
        data.load.cache_clear()
        releases.cache_clear()
    return list(found)


def _patch_row(version: str, pythons: list[str]) -> str:
    lacks = []
    for build in on_pypi(releases().get(minor_of(version)) or newest_verified()):
        has = published(build.distribution).get((version, build.platform), set())
        wheel = f"{build.platform}:{build.accelerator}"
        lacks += (
            [f"{wheel}:{python}" for python in pythons if python not in has] if has else [wheel]
        )
    fields = [f"date = {_upload_date(version)}", f"pythons = {json.dumps(pythons)}"]
    fields += [f"lacks = {json.dumps(lacks)}"] * bool(lacks)
    return f'patches."{version}" = {{ {", ".join(fields)} }}\n'


def _upload_date(version: str) -> str:
    """Of its last file, so that `--as-of` that day finds them all."""
    name = newest_verified().builds[0].distribution
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    page = urllib.request.Request(f"{default_index().rstrip('/')}/{name}/", headers=accept)
    with urllib.request.urlopen(page, timeout=120) as response:
        files = json.load(response)["files"]
    return str(max(f["upload-time"][:10] for f in files if f"-{version}-" in f["filename"]))


def _add_release(minor: str, patch_row: str, url: str) -> None:
    with scratch_folder() as scratch:
        download(url, wheel := scratch / url.rpartition("/")[2], lambda *_: None)
        facts = read_wheel(wheel)
    table, stacks = tables_for(minor, facts.and_cuda)
    build = table.pop(facts.platform) | {"sm": facts.sm, "ptx": facts.ptx}
    text = _table(f'"{minor}"', table) + patch_row + _table(f'"{minor}".{facts.platform}', build)
    _append("releases", text)
    for name, stack in stacks.items():
        pip = stack.pop("pip")
        _append("stacks", _table(f'"{name}"', stack) + _table(f'"{name}".pip', pip))


def _table(name: str, rows: dict[str, Any]) -> str:
    return "".join([f"[{name}]\n", *(f"{key} = {json.dumps(v)}\n" for key, v in rows.items())])


def _append(name: str, text: str) -> None:
    with (DATA / f"{name}.toml").open("a", encoding="utf-8") as file:
        file.write(f"\n{text}")


def main() -> int:
    known = set(releases())
    if not (added := add_rows()):
        print("The catalog has every version that the index has.")
        return 0
    print(f"Added {', '.join(added)}", flush=True)
    minors = set(map(minor_of, added))
    steps = [["tools.matrix", "--repin", "--again", *(f"*_{minor}_*" for minor in sorted(minors))]]
    if minors - known:
        steps += [["tools.api_names"], ["tools.model_facts"]]  # they read the new pins
    for step in [*steps, ["tools.troubleshooting"]]:
        if status := subprocess.call([sys.executable, "-m", *step]):
            print(f"{step[0]} failed. The new rows stay, to be corrected.", file=sys.stderr)
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
