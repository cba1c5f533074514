"""What users of uv and pixi expect every day."""

import json
import os
import shlex
import shutil

import pytest

from tests.support.cli import Folder, run
from tests.support.packages import build_wheel

LOCK = "tf-2.4.conda-lock.yml"
LEAF = ("python", "-c", "import leaf; print(leaf.__version__)")


def follow(folder, text, **options):
    """Run the last command that `text` suggests."""
    return folder.provision(*shlex.split(text.rpartition(": provision ")[2]), **options)


def test_run_and_shell_install_from_a_current_lock_and_never_change_it(folder):
    folder.provision("create", "--tf", "2.4", "--with", "leaf==1.0", "--no-install")
    assert "provision sync" in folder.provision("run", "--no-sync", *LEAF, status=1).stderr
    assert folder.provision("run", *LEAF).stdout == "1.0\n"

    folder.provision("add", "leaf==2.0", "--no-install")
    lock = (folder / LOCK).read_bytes()
    assert folder.provision("run", "--no-sync", *LEAF).stdout == "1.0\n"
    assert folder.provision("shell", "--shell", "sh", input="leaf\n").stdout == "2.0\n"

    manifest = folder / "provision.toml"
    manifest.write_text(manifest.read_text().replace("leaf==2.0", "leaf==1.0"))
    stale = folder.provision("run", *LEAF)
    assert (stale.stdout, (folder / LOCK).read_bytes()) == ("2.0\n", lock)
    assert "provision sync" in stale.stderr


def test_run_with_a_release_needs_no_project_and_leaves_no_files(folder):
    command = ("run", "--tf", "2.4", "--with", "leaf==1.0", "--source", "none")
    assert folder.provision(*command, *LEAF).stdout == "1.0\n"
    again = folder.provision(*command, *LEAF, env={"PIP_INDEX_URL": "file:///nowhere"})

    assert (again.stdout, again.stderr) == ("1.0\n", "")
    assert list(folder.path.iterdir()) == []
    missing = folder.provision(*command, "branch", "--json", status=127).stderr
    assert missing.endswith("--with branch --source none branch --json\n")
    unknown = folder.provision("run", "--tf", "2.99", "python", status=1).stderr
    assert unknown.endswith(" python\n") and "provision run --tf 2." in unknown


def test_a_scripts_header_decides_its_environment(folder, shared_project, tmp_path):
    header = '# /// script\n# requires-python = "<3.8"\n# dependencies = [{}]\n# ///\n'
    code = "import sys, leaf, tensorflow as tf\n"
    code += "print(tf.__version__, sys.version_info[1], leaf.__version__, *sys.argv[1:])\n"
    (folder / "my script.py").write_text(header.format('"tensorflow==2.4.1", "leaf<2"') + code)

    assert folder.provision("run", "my script.py", "--tf").stdout == "2.4.1 7 1.0 --tf\n"
    assert os.listdir(folder.path) == ["my script.py"]

    (script := tmp_path / "plain.py").write_text(code)
    assert shared_project.provision("run", script).stdout == "2.4.4 8 2.0\n"
    script.write_text(header.format('"leaf<2"') + code)
    assert shared_project.provision("run", script).stdout == "2.4.4 8 1.0\n"
    assert shared_project.provision("run", *LEAF).stdout == "2.0\n"
    assert "provision run --tf 2.10 /" in folder.provision("run", script, status=1).stderr


def test_upgrade_takes_the_name_the_lock_the_kernel_and_the_users_files_along(folder):
    wheel = build_wheel(folder.path, "ipykernel", "6.0", {"ipykernel.py": ""})
    folder.env["JUPYTER_DATA_DIR"] = folder / "jupyter"
    folder.provision("create", "--tf", "2.4", "--with=leaf==1.0", "--with", wheel)
    folder.provision("kernel")
    manifest = folder / "provision.toml"
    text = manifest.read_text().replace('"leaf==1.0",', '"leaf==1.0",  # for the plots')
    manifest.write_text(f'default = "tf-2.4"\n{text}')
    (folder.prefix() / "weights.h5").write_text("mine")

    assert folder.json("upgrade", "--tf", "2.10")["name"] == "tf-2.10"
    (listed,) = folder.json("list")["environments"]
    assert (listed["tensorflow"], listed["python"], listed["state"]) == ("2.10.1", "3.8", "ready")
    assert listed["sources"] == {"linux-64": "pip"}
    assert [path.name for path in folder.path.glob("*.yml")] == ["tf-2.10.conda-lock.yml"]
    assert "tf-2.4" not in manifest.read_text() + (folder / "tf-2.10.conda-lock.yml").read_text()
    assert "# for the plots" in manifest.read_text()
    assert folder.provision("run", "leaf").stdout == "1.0\n"
    assert (folder.prefix("tf-2.10") / "weights.h5").read_text() == "mine"
    (kernel,) = (json.loads(path.read_text()) for path in folder.path.glob("jupyter/*/*/*.json"))
    assert kernel["argv"][0] == str(folder.prefix("tf-2.10") / "bin/python")
    assert kernel["display_name"].startswith("tf-2.10 ")


def test_an_upgrade_that_git_undid_can_be_made_again(folder):
    folder.provision("create", "--tf", "2.4", "--source", "none")
    committed = {path: path.read_bytes() for path in folder.path.glob("*.*ml")}
    folder.provision("upgrade", "--tf", "2.10")
    (folder / "tf-2.10.conda-lock.yml").unlink()
    for path, content in committed.items():
        path.write_bytes(content)
    folder.provision("add", "leaf==1.0")
    files = [folder.prefix(name) / "weights.h5" for name in ("tf-2.4", "tf-2.10")]
    for file in files:
        file.write_text(file.parent.name)

    (warning,) = folder.json("upgrade", "--tf", "2.10")["warnings"]
    folder.provision(*warning["fixes"][0]["command"][1:])

    assert folder.evaluate("import leaf; print(leaf.__version__)", name="tf-2.10").strip() == "1.0"
    assert not (folder.prefix("tf-2.4") / "bin/python").exists()
    assert [file.read_text() for file in files] == ["tf-2.4", "tf-2.10"]


def test_an_upgrade_that_cannot_keep_a_pin_changes_nothing_and_names_the_way(folder):
    folder.provision(
        "create", "--tf=2.10", "--python=3.8", "-n", "own", "--with=numpy==1.26.4", "--no-install"
    )
    before = (folder / "provision.toml").read_bytes()
    error = folder.error("upgrade", "--tf", "2.4", "--no-install")

    assert (folder / "provision.toml").read_bytes() == before
    result = json.loads(folder.provision(*error["fixes"][0]["command"][1:]).stdout)
    assert (result["name"], result["tensorflow"]) == ("own", "2.4.4")


def test_without_a_name_the_active_environment_comes_before_the_default(folder):
    for name in "ab":
        folder.provision("create", "--tf", "2.4", "-n", name, "--no-install")
    manifest = folder / "provision.toml"
    assert 'default = "a"' in folder.error("lock", status=2)["fix"]
    manifest.write_text(f'default = "b"\n{manifest.read_text()}')

    assert folder.json("lock")["name"] == "b"
    assert folder.json("lock", env={"PROVISION_ENV": "a"})["name"] == "a"
    assert folder.json("lock", env={"PROVISION_ENV": "another projects"})["name"] == "b"
    folder.provision("delete", "--forget")
    assert "default" not in manifest.read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_add_takes_a_file_and_keeps_the_release(folder, encoding):
    folder.provision("create", "--tf", "2.4", "--no-install")
    (folder / "more.txt").write_text("branch\n")
    text = "tensorflow-gpu==2.1\r\nleaf<2  # old\r\n-r more.txt\r\n"
    (folder / "needs.txt").write_bytes(text.encode(encoding))
    result = folder.provision("add", "-r", "needs.txt", "--no-install", "--json")

    assert json.loads(result.stdout)["tensorflow"] == "2.4.4"
    assert "tensorflow-gpu==2.1: left out" in result.stderr
    assert '[\n    "branch",\n    "leaf<2",\n]' in (folder / "provision.toml").read_text()


def test_prune_keeps_what_any_environment_uses(folder, tmp_path):
    own = {"PROVISION_CACHE_DIR": tmp_path / "cache", "HOME": tmp_path / "home"}
    kept, gone = (Folder(tmp_path / name, folder.env | own) for name in ("kept", "gone"))
    kept.provision("create", "--tf=2.4", "--source=none", "--with=leaf==1.0", "--with=source-only")
    gone.provision("create", "--tf=2.4", "--with=leaf==2.0", "--with-conda=native-tool")
    listed = kept.json("list", "--all")["environments"]
    assert [each["project"] for each in listed] == [str(gone.path), str(kept.path)]
    second, first = (each["own_bytes"] / each["size_bytes"] for each in listed)
    assert 0 < first < 0.5 and first < second < 1  # the second has its own copy of small files
    assert kept.json("cache", "prune")["packages"] <= 1  # a tool that the build took

    shutil.rmtree(gone / ".provision")
    # As on another disk, where no link shows that it is in use.
    for path in kept.prefix().glob("lib/python3.8/site-packages/leaf*/**/*"):
        if path.is_file():
            shutil.copy2(path, tmp_path / "copy").replace(path)
    assert gone.json("cache", "prune")["freed_bytes"] > 0

    cached = {path.name for path in tmp_path.glob("cache/**/*") if path.is_dir()}
    assert "leaf-1.0.dist-info" in cached
    assert not cached & {"leaf-2.0.dist-info", "native-tool-2.0-0"}
    assert "(from the cache)" in kept.provision("sync", "--reinstall", "--offline").stderr
    assert gone.provision("run", *LEAF).stdout == "2.0\n"


def test_help_starts_with_an_example_and_the_everyday_options(folder):
    text = folder.provision("create", "--help").stdout
    places = [text.index(word) for word in ("provision create --from .", "--with ", "--as-of")]

    assert places == sorted(places)
    assert text.partition("Options:")[2].partition("\n\n")[0].count("\n  -") <= 12


def git(folder, *words, status=0):
    identity = ("-c", "user.name=Someone", "-c", "user.email=someone@example.test")
    result = run(["git", *identity, *words], cwd=folder.path)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def merge_two_additions(folder, ours, theirs, *settings):
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    for branch, added in (("theirs", theirs), ("ours", ours)):
        git(folder, "checkout", "-qb", branch, "main")
        folder.provision("add", added, "--no-install")
        git(folder, "commit", "-qam", "Add")
    git(folder, *settings, "merge", "theirs", status=1)
    return git(folder, "diff", "--name-only", "--diff-filter=U").split()


def test_two_branches_that_each_add_a_package_merge(folder):
    folder.provision("create", "--tf", "2.4", "--with", "leaf==1.0", "--no-install")
    folder.provision("add", "leaf", "--no-install")

    assert merge_two_additions(folder, "branch", "wants-tensorflow") == [LOCK]
    folder.provision(*folder.error("sync")["fixes"][0]["command"][1:])
    folder.provision("lock", "--check")
    exported = folder.provision("export", "requirements").stdout
    assert all(pin in exported for pin in ("leaf==1.0", "branch==1.0", "wants-tensorflow==1.0"))


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_lock_merges_additions_that_git_cannot(folder, style):
    folder.provision("create", "--tf", "2.4", "--no-install")
    unmerged = merge_two_additions(folder, "leaf<2", "branch", "-c", f"merge.conflictStyle={style}")

    assert unmerged == ["provision.toml", LOCK]
    assert folder.error("list")["fixes"][0]["command"] == ["provision", "lock"]
    folder.provision("lock")
    assert '[\n    "branch",\n    "leaf<2",\n]' in (folder / "provision.toml").read_text()
    assert "leaf==1.0" in folder.provision("export", "requirements").stdout


def test_branches_that_disagree_are_left_to_a_person(folder):
    folder.provision("create", "--tf", "2.4", "--no-install")
    merge_two_additions(folder, "leaf==1.0", "leaf==2.0")
    before = (folder / "provision.toml").read_bytes()

    assert "leaf==1.0, the other for leaf==2.0" in folder.error("lock")["message"]
    assert (folder / "provision.toml").read_bytes() == before


def test_an_upgrade_from_tensorflow_1_names_the_way_that_keeps_its_code(folder):
    text = 'version = 1\n[environments.old]\ntensorflow = "1.15"\nsource = "none"\n'
    (folder / "provision.toml").write_text(text)
    (warning,) = folder.json("upgrade", "--tf", "2.4", "--no-install")["warnings"]

    assert warning["message"].endswith("upgrade --tf 2.4 --compat v1 --no-install --json")


@pytest.mark.parametrize("then", [(), ("add", "."), ("commit", "-qam", "Merge")])
def test_what_one_branch_removed_next_to_a_conflict_stays_removed(folder, then):
    folder.provision("create", "--tf", "2.4", "--with", "leaf==1.0", "--no-install")
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    for branch, change in (("theirs", ("remove", "leaf")), ("ours", ("add", "branch"))):
        git(folder, "checkout", "-qb", branch, "main")
        folder.provision(*change, "--no-install")
        git(folder, "commit", "-qam", "Change")
    git(folder, "merge", "theirs", status=1)
    conflict = (folder / "provision.toml").read_text()
    assert "<<<<<<<" in conflict
    if then:
        git(folder, *then)
    folder.provision("lock")

    assert '[\n    "branch",\n]' in (folder / "provision.toml").read_text()
    shutil.rmtree(folder / ".git")  # and with it, what tells a removal from an addition
    (folder / "provision.toml").write_text(conflict)
    assert "added by one or removed by the other" in folder.error("lock")["message"]
    assert (folder / "provision.toml").read_text() == conflict
