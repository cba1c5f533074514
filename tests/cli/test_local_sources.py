"""A local package's `[tool.uv.sources]`: the index's package of that name never stands in."""

import pytest

from provisioner.locking.lockfile import read_lock
from tests.support.packages import build_wheel
from tests.support.repositories import commit, write_files

CREATE = ("create", "--tf", "2.4", "--source=none")


def package(name, needs=(), sources=""):
    """The files of a package whose module tells that it isn't the index's."""
    project = f'[project]\nname = "{name}"\nversion = "0.1"\ndependencies = {list(needs)}\n'
    return {
        "pyproject.toml": f"{project}[tool.uv.sources]\n{sources}\n",
        f"{name}.py": "origin = 'mine'\n",
    }


def locked(folder):
    return read_lock(folder / "tf-2.4.conda-lock.yml").platforms["linux-64"].of("pip")


def test_sources_are_followed_from_folder_to_folder(folder):
    write_files(folder / "app", package("app", ["branch"], 'branch = { path = "../my branch" }'))
    write_files(folder / "my branch", package("branch", ["leaf"], 'leaf = { path = "../leaf" }'))
    write_files(folder / "leaf", package("leaf"))
    folder.provision(*CREATE, "--with", "-e ./app")
    code = "import branch, leaf; print(branch.origin, leaf.origin)"
    assert folder.provision("run", "python", "-c", code).stdout == "mine mine\n"

    write_files(folder / "leaf", {"leaf.py": "origin = 'edited'\n"})
    assert folder.provision("run", "python", "-c", code).stdout == "mine edited\n"


def test_a_new_source_makes_the_lock_stale_and_its_commit_is_kept(folder, tmp_path):
    write_files(folder / "app", package("app", ["leaf"]))
    folder.provision(*CREATE, "--no-install", "--with", "./app")
    repository = tmp_path / "leaf"
    commit(repository, package("leaf"), "2021-01-01")
    source = f'leaf = {{ git = "{repository.as_uri()}" }}'
    write_files(folder / "app", package("app", ["leaf"], source))

    assert folder.error("lock", "--check")["code"] == "lock-stale"
    folder.provision("lock")
    first = locked(folder)["leaf"].git
    assert first.repository == repository.as_uri()

    commit(repository, {"more.txt": ""}, "2021-01-02")
    folder.provision("add", "--no-install", "branch")
    assert locked(folder)["leaf"].git == first


def test_a_source_that_is_gone_is_refused_until_the_user_chooses(folder):
    write_files(folder / "app", package("app", ["leaf"], 'leaf = { path = "../gone" }'))
    create = (*CREATE, "--no-install", "--with", "./app")
    assert "takes leaf from" in folder.error(*create)["message"]

    folder.provision(*create, "--override", "leaf<2")
    assert locked(folder)["leaf"].version == "1.0"


@pytest.mark.parametrize("editable", ["", "-e "])
def test_from_follows_the_sources_of_a_folder_that_a_list_names(folder, editable):
    wheel = build_wheel(folder / "dist", "leaf", "0.1", {"leaf.py": ""})
    sources = f'leaf = {{ path = "../dist/leaf/{wheel.name}" }}\nbranch = {{ path = "../branch" }}'
    write_files(folder / "app", package("app", ["leaf", "branch"], sources))
    write_files(folder / "branch", package("branch"))
    write_files(folder.path, {"requirements.txt": f"./app\n{editable}./branch\n"})
    folder.provision(*CREATE, "--no-install", "--from", "requirements.txt")

    assert locked(folder)["leaf"].folder == f"./dist/leaf/{wheel.name}"
    assert locked(folder)["branch"].local == f"{editable}./branch"
