"""No edit is erased, no job's environment removed and no environment lost without a word."""

import subprocess

import pytest

from provisioner.system.urls import redact, without_credentials
from tests.support.repositories import write_files

SETUP = "from setuptools import setup\nsetup(name='own', version='1', py_modules=['own'])"
SITE_PACKAGES = "lib/python3.8/site-packages"
SECRETS = ["sig", "X-Amz-Signature", "X-Amz-Credential", "key", "api_key", "password", "token"]


def warning(result, code):
    (found,) = [each for each in result["warnings"] if each["code"] == code]
    return found


@pytest.mark.parametrize("name", SECRETS)
def test_one_list_says_which_parameters_are_secret(name):
    url = f"https://host.example/x.whl?v=1&{name}=SECRET#sha256=0"
    assert redact(url) == url.replace("SECRET", "****")
    assert without_credentials(url) == "https://host.example/x.whl?v=1#sha256=0"


def test_a_signed_address_is_neither_saved_nor_shown(shared_project):
    result = shared_project.provision("add", "x @ http://127.0.0.1/x.whl?sig=SECRET", status=None)
    assert result.returncode and "holds a password or token" in result.stderr
    assert "SECRET" not in result.stderr + (shared_project / "provision.toml").read_text()


def test_edited_files_are_copied_before_they_are_replaced(folder, tmp_path):
    folder.env["PROVISION_CACHE_DIR"] = tmp_path / "cache"  # which the edits reach
    folder.provision("create", "--tf", "2.4", "--with", "leaf")
    assert not folder.json("sync", "--reinstall")["warnings"]
    names = ["bin/activate", "lib/python3.8/this.py", f"{SITE_PACKAGES}/leaf/__init__.py"]
    names += [f"{SITE_PACKAGES}/sitecustomize.py", "share/provision/constraints.txt"]
    for name in names:
        with (folder.prefix() / name).open("a") as file:
            file.write("# mine\n")

    said = folder.provision("run", "true").stderr
    assert "Replaced 5 files that had been edited" in said and "activate.d" in said
    for name in names:
        assert (folder.prefix() / "edited/1" / name).read_text().endswith("# mine\n")
        assert "# mine" not in (folder.prefix() / name).read_text()


def test_a_running_job_keeps_its_environment(folder, tmp_path):
    folder.env["PROVISION_CACHE_DIR"] = tmp_path / "cache"
    script = "echo started; read line; python -c 'import tensorflow; print(7)'"
    job = folder.start("run", "--tf", "2.4", "sh", "-c", script, stdin=subprocess.PIPE)
    assert job.stdout.readline() == "started\n"
    kept = warning(folder.json("cache", "clean"), "cache-in-use")
    assert not (tmp_path / "cache/pkgs").exists()
    assert job.communicate("\n")[0] == "7\n"
    folder.follow(kept)
    assert not (tmp_path / "cache/tmp").exists()


def test_delete_names_what_is_running(project):
    job = project.start("run", "python", "-uc", "print(); input()", stdin=subprocess.PIPE)
    job.stdout.readline()
    assert str(job.pid) in warning(project.json("delete"), "environment-in-use")["message"]
    job.communicate("\n")


@pytest.mark.parametrize("elsewhere", [False, True])
def test_an_environment_that_the_project_no_longer_names(folder, tmp_path, elsewhere):
    prefix = tmp_path / "elsewhere" if elsewhere else folder.prefix()
    folder.provision("create", "--tf", "2.4", *["--prefix", prefix] * elsewhere)
    (prefix / "notes.txt").write_text("mine")
    manifest = folder / "provision.toml"  # as a teammate's upgrade leaves it
    manifest.write_text(manifest.read_text().replace('"tf-2.4"', "new"))
    (folder / "tf-2.4.conda-lock.yml").rename(folder / "new.conda-lock.yml")

    def states():
        return {each["name"]: each["state"] for each in folder.json("list")["environments"]}

    orphaned = warning(folder.json("sync"), "environment-orphaned")
    assert states() == {"new": "ready", "tf-2.4": "orphaned"}
    assert "notes.txt" in folder.follow(orphaned).stdout
    assert (prefix / "notes.txt").exists() and not (prefix / "bin").exists()
    folder.provision("delete", "-n", "tf-2.4", "--force")
    assert states() == {"new": "ready"} and not prefix.exists()


def test_own_files_that_another_python_would_not_find_are_named(project):
    (project.prefix() / SITE_PACKAGES / "mine.py").write_text("")
    stranded = warning(project.json("upgrade", "--tf", "2.4", "--python", "3.7"), "files-stranded")
    assert stranded["message"].count("mine.py") == 1 and "python3.7" in stranded["message"]
    assert (project.prefix() / SITE_PACKAGES / "mine.py").exists()


def test_packages_installed_by_hand_stop_a_move_to_another_python(folder):
    folder.provision("create", "--tf", "2.4", "--source", "none")
    write_files(folder / "own", {"setup.py": SETUP, "own.py": ""})
    pip = ("-m", "pip", "install", "--no-build-isolation", "branch", "./own")
    assert folder.python(*pip).returncode == 0
    before = (folder / "provision.toml").read_bytes()
    error = folder.error("upgrade", "--tf", "2.4", "--python", "3.7")

    assert error["code"] == "packages-by-hand" and "branch 1.0, leaf 2.0, own 1" in error["message"]
    assert (folder / "provision.toml").read_bytes() == before
    assert folder.evaluate("import branch, own; print(1)") == "1"
    folder.follow(error)
    assert folder.evaluate("import branch, own, sys; print(sys.version_info[1])") == "7"
    assert '"./own"' in (folder / "provision.toml").read_text()


def test_pip_obeys_the_users_own_constraints_and_ours(folder, tmp_path):
    (tmp_path / "mine.txt").write_text("leaf<2\n")
    (tmp_path / "pip").mkdir()
    (tmp_path / "pip/pip.conf").write_text(f"[global]\nconstraint = {tmp_path / 'mine.txt'}\n")
    folder.env |= {"XDG_CONFIG_HOME": tmp_path}
    folder.provision("create", "--tf", "2.4", "--source=none")

    assert "Successfully installed leaf-1.0" in folder.python("-m", "pip", "install", "leaf").stdout
    assert (
        "user requested (constraint)" in folder.python("-m", "pip", "install", "protobuf>=4").stdout
    )
