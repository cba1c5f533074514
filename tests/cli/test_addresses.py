"""Packages from addresses: what is locked is what was asked for, in every form of the lock."""

import tomllib
import zipfile

import pytest

from provisioner.locking.lockfile import read_lock
from tests.support.packages import build_wheel
from tests.support.repositories import commit, write_files
from tests.support.server import Server

CREATE = ("create", "--tf", "2.4", "--source=none")
SETUP = "from setuptools import setup\nsetup(name={0!r}, version='1', py_modules=[{0!r}])\n"


def test_an_archives_query_and_subdirectory_reach_the_exports(folder, tmp_path):
    served = tmp_path / "served"
    wheel = build_wheel(served, "raw", "1", {"raw.py": ""})
    with zipfile.ZipFile(served / "main.zip", "w") as archive:
        for place, name in (("main", "top"), ("main/a", "one"), ("main/b", "two")):
            archive.writestr(f"{place}/setup.py", SETUP.format(name))
            archive.writestr(f"{place}/{name}.py", "")

    with Server(served) as server:
        urls = {
            "raw": f"{server.url}/raw/{wheel.name}?raw=true",
            "one": f"{server.url}/main.zip#subdirectory=a",
            "two": f"{server.url}/main.zip#subdirectory=b",
        }
        folder.provision(*CREATE, *(f"--with={name} @ {url}" for name, url in urls.items()))
        locked = read_lock(folder / "tf-2.4.conda-lock.yml").platforms["linux-64"].of("pip")
        assert {name: locked[name].url for name in urls} == urls
        folder.evaluate("import raw, one, two")

        folder.provision("export", "pylock", "-o", "pylock.toml")
        folder.provision("export", "bundle")

    entries = tomllib.loads((folder / "pylock.toml").read_text())["packages"]
    (one,) = (entry["archive"] for entry in entries if entry["name"] == "one")
    assert (one["url"], one["subdirectory"]) == (f"{server.url}/main.zip", "a")
    with zipfile.ZipFile(folder / "tf-2.4.linux-64.bundle") as bundle:
        assert {f"pip/{name}-1-py3-none-any.whl" for name in urls} <= set(bundle.namelist())


@pytest.mark.parametrize(
    ("ending", "is_listed"),
    [
        ("#subdirectory=lib[more]", False),
        ("#egg=lib[more]&subdirectory=lib", False),
        ("#egg=lib&subdirectory=lib[more]", True),
    ],
)
def test_a_git_address_keeps_its_extras(folder, tmp_path, ending, is_listed):
    project = '[project]\nname = "lib"\nversion = "1"\noptional-dependencies.more = ["leaf"]\n'
    commit(tmp_path / "repository", {"lib/pyproject.toml": project}, "2021-01-01")
    address = f"git+{(tmp_path / 'repository').as_uri()}{ending}"
    write_files(folder.path, {"listed.txt": address})
    asking = ("--from", "listed.txt") if is_listed else ("--with", address)
    folder.provision(*CREATE, "--no-install", *asking)
    folder.provision("add", "--no-install", "protobuf")

    assert "leaf" in read_lock(folder / "tf-2.4.conda-lock.yml").platforms["linux-64"].of("pip")
