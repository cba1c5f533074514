import shutil

import pytest

from tests.support.cli import Folder, run

MARKERS = "import tensorflow; print(set(tensorflow.markers.values()))"
FILES = ("provision.toml", "tf-2.4.conda-lock.yml")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def state(project):
    (environment,) = project.json("list")["environments"]
    return environment["lock"], environment["state"]


def packages(project):
    conda = sorted(path.name for path in project.prefix().glob("conda-meta/*.json"))
    return conda, project.python("-m", "pip", "list", "--format=freeze").stdout


def test_the_request_and_the_lock_alone_give_the_same_packages(shared_project, folder):
    for name in FILES:
        shutil.copy(shared_project / name, folder.path)
    assert state(folder) == ("current", "not-installed")
    folder.provision("sync", "--locked")

    assert packages(folder) == packages(shared_project)
    assert all((folder / n).read_bytes() == (shared_project / n).read_bytes() for n in FILES)
    assert folder.json("sync")["changed"] is False
    assert state(folder) == ("current", "ready")


def test_a_changed_request_makes_the_lock_stale(project):
    edit(project / "provision.toml", "platforms", 'requirements = ["leaf"]\nplatforms')

    assert state(project) == ("stale", "outdated")
    assert project.error("sync", "--locked")["code"] == "lock-stale"
    assert project.error("lock", "--check")["code"] == "lock-stale"
    assert project.json("sync", "--frozen")["changed"] is False
    assert project.error("sync", "--locked")["code"] == "lock-stale"
    assert project.json("sync")["lock_written"] is True
    assert project.evaluate("import leaf; print(leaf.__version__)") == "2.0"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_spelling_and_line_endings_do_not(shared_project, folder, encoding):
    for name in FILES:
        text = "# für uns\n" + (shared_project / name).read_text().replace('"leaf"', '"Leaf "')
        (folder / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))

    assert folder.json("lock", "--check")["lock_written"] is False


def test_packages_installed_by_hand_stay_unless_exact(project):
    assert project.python("-m", "pip", "install", "branch").returncode == 0
    notes = project.prefix() / "etc" / "notes.txt"
    notes.parent.mkdir(exist_ok=True)
    notes.write_text("mine")

    assert project.json("sync")["installed_by_hand"] == {"branch": "1.0", "leaf": "2.0"}
    assert project.json("add", "leaf<2")["installed_by_hand"] == {"branch": "1.0"}
    assert project.evaluate("import branch, leaf; print(leaf.__version__)") == "1.0"
    project.provision("sync", "--exact")
    assert project.python("-c", "import branch").returncode == 1
    assert not (project.prefix() / "bin" / "branch").exists()
    assert notes.read_text() == "mine"


def test_a_locked_package_that_was_replaced_by_hand_comes_back(project):
    assert project.python("-m", "pip", "install", "numpy==1.18.5").returncode == 0
    assert state(project) == ("current", "outdated")
    project.provision("sync")

    assert project.evaluate("import numpy; print(numpy.__version__)") == "1.19.5"


def test_a_lost_library_comes_back(project):
    (project.prefix() / "lib" / "libcufft.so.10").unlink()
    assert state(project) == ("current", "damaged")
    project.provision("sync")

    assert project.evaluate(MARKERS) == "{1}"


def test_a_moved_project_is_relinked(project, tmp_path):
    assert project.python("-m", "pip", "install", "leaf").returncode == 0
    moved = Folder(project.path.rename(tmp_path / "new name"), project.env)

    assert state(moved) == ("current", "moved")
    assert "provision sync" in moved.provision("run", "--no-sync", "python", status=1).stderr
    moved.provision("sync", "--offline")
    assert moved.evaluate(MARKERS) == "{1}"
    assert run([moved.prefix() / "bin/leaf"]).stdout == "2.0\n"
    assert run([moved.prefix() / "bin/numpy"]).stdout == "1.19.5\n"
    assert moved.python("-m", "pip", "install", "branch").returncode == 0


def test_a_copied_project_gets_its_own_environment(project, tmp_path):
    copy = Folder(shutil.copytree(project.path, tmp_path / "copy", symlinks=True), project.env)
    copy.provision("add", "leaf")

    assert str(copy.prefix()) in (copy.prefix() / "bin/activate").read_text()
    assert project.python("-c", "import leaf").returncode == 1


def test_offline_needs_the_cache(project, tmp_path):
    project.provision("delete")
    empty = {"PROVISION_CACHE_DIR": tmp_path / "cache"}

    assert project.error("sync", "--offline", env=empty)["code"] == "offline"
    project.provision("sync", "--offline")
    assert project.evaluate(MARKERS) == "{1}"


def test_an_unlocked_platform_gets_the_line_that_adds_it(project):
    for name in FILES:
        edit(project / name, "linux-64", "win-64")

    assert project.error("sync", "--frozen")["fix"].endswith("provision lock --platform linux-64")


def test_several_environments(project):
    project.provision("create", "--tf", "2.10", "--python", "3.8")

    assert project.error("sync", status=2)["code"] == "name-needed"
    assert project.error("sync", "-n", "tf-9")["code"] == "unknown-environment"
    project.provision("delete", "-n", "tf-2.10")
    assert [e["state"] for e in project.json("list")["environments"]] == ["ready", "not-installed"]
    project.provision("delete", "-n", "tf-2.10", "--forget")
    assert state(project) == ("current", "ready")
    assert sorted(path.name for path in project.path.iterdir()) == [".provision", *FILES]


def test_delete_leaves_a_folder_that_is_not_ours(project):
    project.provision("delete")
    project.prefix().mkdir()
    (project.prefix() / "data.csv").write_text("1")

    assert project.error("delete")["code"] == "prefix-foreign"
    assert (project.prefix() / "data.csv").exists()


def test_cleaning_the_cache_spares_environments_and_other_files(folder, tmp_path):
    folder.env["PROVISION_CACHE_DIR"] = cache = tmp_path / "cache"
    folder.provision("create", "--tf", "2.4")
    (cache / "mine.txt").write_text("mine")

    assert folder.provision("cache", "dir").stdout == f"{cache}\n"
    folder.provision("cache", "clean")
    assert [path.name for path in cache.glob("[!.]*")] == ["mine.txt"]
    assert folder.evaluate(MARKERS) == "{1}"
