"""Interruptions, full disks, damaged caches, rivals and hostile archives."""

import io
import json
import random
import shutil
import signal
import tarfile
import time

import pytest

from tests.support.cli import Folder, wait_until
from tests.support.mounts import with_mounts
from tests.support.packages import build_conda_package, index_channel

WORKS = "import tensorflow, numpy; assert set(tensorflow.markers.values()) == {1}"
CREATE = ("create", "--tf", "2.4")
# The command, and code that works only in the environment it leads to.
CHANGES = {
    "create": (CREATE, "pass"),
    "sync": (("sync",), "import branch"),
    "add": (("add", "branch"), "import branch"),
    "force": ((*CREATE, "--python", "3.7", "--force"), "import sys; assert sys.version < '3.8'"),
}


def before_change(folder, change):
    if change != "create":
        folder.provision(*CREATE)
    if change == "sync":
        folder.provision("add", "branch", "--no-install")


def assert_whole(folder, change):
    """After any next command: the old environment or the new, and files that agree."""
    listed = folder.json("list")["environments"]
    if change == "create" and not (folder / "provision.toml").exists():
        assert [entry["state"] for entry in listed] in ([], ["orphaned"])
    else:
        assert [entry["lock"] for entry in listed] == ["current"]
    if change != "create" or folder.prefix().exists():
        folder.evaluate(WORKS)
        assert folder.python("-m", "pip", "check").returncode == 0
    left = {path.name for path in folder.path.glob(".provision/*")}
    assert left <= {".gitignore", ".lock", ".pending", "tf-2.4"}

    command, proof = CHANGES[change]
    folder.provision(*command)
    folder.evaluate(f"{WORKS}; {proof}")
    assert folder.json("sync", "--locked")["changed"] is False


@pytest.mark.parametrize(
    ("change", "number"),
    [
        *((change, signal.SIGKILL) for change in CHANGES),
        ("create", signal.SIGINT),
        ("force", signal.SIGTERM),
    ],
)
def test_a_signal_in_the_middle_of_an_install(folder, change, number):
    before_change(folder, change)
    marker = folder.prefix() / ".provision-state"

    def half_made():
        try:
            return marker.stat().st_size == 0 and (folder.prefix() / "bin").exists()
        except FileNotFoundError:
            return False

    with folder.start(*CHANGES[change][0]) as process:
        wait_until(half_made, process)
        process.send_signal(number)
        _, errors = process.communicate(timeout=120)

    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in errors
    assert half_made() == (number == signal.SIGKILL)
    assert_whole(folder, change)


def test_a_first_create_that_died_just_before_saving_can_be_repeated(project):
    for name in ("provision.toml", "tf-2.4.conda-lock.yml"):
        (project / name).unlink()

    assert_whole(project, "create")


@pytest.mark.slow
def test_a_hundred_kills_at_random_moments(isolated, tmp_path):
    chance, durations, struck = random.Random(2024), {}, 0
    while struck < 100:
        change = chance.choice(sorted(CHANGES))
        folder = Folder(tmp_path / "project", isolated)
        before_change(folder, change)
        if change == "create" and chance.random() < 0.5:
            folder.env["PROVISION_CACHE_DIR"] = folder / "cache"
        key, started = (change, folder.env["PROVISION_CACHE_DIR"]), time.monotonic()
        with folder.start(*CHANGES[change][0]) as process:
            if key in durations:
                time.sleep(chance.uniform(0.1, 1) * durations[key])
                process.send_signal(
                    chance.choice([signal.SIGKILL] * 3 + [signal.SIGINT, signal.SIGTERM])
                )
            process.communicate(timeout=120)
        durations.setdefault(key, time.monotonic() - started)
        struck += process.returncode != 0
        assert_whole(folder, change)
        shutil.rmtree(folder.path)


@pytest.mark.slow
def test_two_hundred_runs_that_solve_and_leave_at_once(folder):
    folder.provision(*CREATE, "--no-install")

    assert {folder.provision("lock", "-U", status=None).returncode for _ in range(200)} == {0}


def test_several_commands_on_one_environment(project):
    commands = [
        ("add", "leaf"),
        ("add", "source-only"),
        ("add", "--conda", "native-tool"),
        ("sync",),
    ]
    processes = [project.start(*command) for command in commands]

    assert [(p.communicate(timeout=300), p.returncode)[1] for p in processes] == [0] * 4
    project.evaluate(f"{WORKS}; import leaf, source_only")
    assert project.provision("run", "native-tool").stdout == "2.0\n"
    assert project.json("sync", "--locked")["changed"] is False


def test_several_projects_fill_one_cache(isolated, tmp_path):
    variables = isolated | {"PROVISION_CACHE_DIR": tmp_path / "cache"}
    folders = [Folder(tmp_path / name, variables) for name in "abc"]
    processes = [folder.start(*CREATE) for folder in folders]

    assert [(p.communicate(timeout=300), p.returncode)[1] for p in processes] == [0] * 3
    assert len({folder.evaluate(WORKS) for folder in folders}) == 1
    large = (folder.prefix() / "lib/libsqlite3.so.0" for folder in folders)
    assert len({path.stat().st_ino for path in large}) == 1


def test_damaged_cache_entries_are_fetched_again(folder, tmp_path):
    folder.env["PROVISION_CACHE_DIR"] = cache = tmp_path / "cache"
    folder.provision(*CREATE)
    site_packages = folder.prefix() / "lib/python3.8/site-packages"
    # An edit in place reaches the cache through the hard link, and keeps the size.
    for path in (folder.prefix() / "lib/libcudnn.so.8", site_packages / "tensorflow/__init__.py"):
        path.write_bytes(bytes(path.stat().st_size))
    next(cache.glob("pkgs/cudatoolkit-*/lib/libcufft.so.10")).unlink()
    next(cache.glob("uv/archive-*/*/numpy/__init__.py")).unlink()
    folder.provision("delete")
    folder.provision("sync")

    assert folder.evaluate(f"{WORKS}; print(numpy.__version__)") == "1.19.5"


def error_code(result):
    assert result.returncode == 1, result.stderr
    return json.loads(result.stdout)["error"]["code"]


def test_too_little_space_is_noticed_before_downloading(folder):
    script = (
        "mount -t tmpfs -o size=20m none disk; PROVISION_CACHE_DIR=disk provision create "
        "--tf 2.4 --json"
    )
    result = with_mounts(folder, script)

    assert error_code(result) == "disk-full"
    assert "  downloading" not in result.stderr


def test_a_disk_that_fills_up_leaves_the_old_environment(folder):
    script = f"""
        mount -t tmpfs -o size=900m none disk; cd disk
        provision create --tf 2.4 >&2
        fallocate -l $(( $(df -B1 --output=avail . | tail -1) - 3000000 )) filler
        provision add --conda native-tool conda-plots --json >&2 || exit 9
        fallocate -l $(( $(df -B1 --output=avail . | tail -1) - 12000 )) more
        provision add source-only --json && exit 8
        provision run python -c '{WORKS}' && provision lock --check >&2 || exit 7
        rm filler more; provision add source-only >&2 || exit 6
        exit 1
    """

    assert error_code(with_mounts(folder, script)) == "disk-full"


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("PROVISION_CACHE_DIR=disk provision", "cache-unwritable"),
        ("cd disk; provision", "folder-unwritable"),
    ],
)
def test_a_read_only_folder_is_named(folder, command, code):
    result = with_mounts(
        folder, f"mount -t tmpfs -o ro none disk; {command} create --tf 2.4 --json"
    )

    assert error_code(result) == code
    assert [path.name for path in folder.path.iterdir()] == ["disk"]


def link_member(name, target, kind=tarfile.SYMTYPE):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, target
    return member


@pytest.mark.parametrize(
    "members",
    [
        [tarfile.TarInfo("../../../escaped")],
        [tarfile.TarInfo("{outside}/escaped")],
        [link_member("door", "{outside}"), tarfile.TarInfo("door/escaped")],
        [link_member("copy", "{outside}/secret", tarfile.LNKTYPE)],
        [link_member("here", "."), link_member("here/up", "..")],
        "paths.json",
    ],
)
def test_an_archive_that_points_outside_is_refused(folder, tmp_path, members):
    (tmp_path / "secret").write_text("secret")
    channel = tmp_path / "channel"
    archive = build_conda_package(channel, "hostile", "1.0", {"file": ""}, archive=".tar.bz2")
    with tarfile.open(archive) as tar:
        honest = [(member, tar.extractfile(member).read()) for member in tar]
    with tarfile.open(archive, "w:bz2") as tar:
        for member, data in honest:
            if members == "paths.json":
                data = data.replace(b'"file"', b'"../../../escaped"')
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
        for member in members if members != "paths.json" else ():
            member.name = member.name.format(outside=tmp_path)
            member.linkname = member.linkname.format(outside=tmp_path)
            tar.addfile(member)
    index_channel(channel)

    error = folder.error(*CREATE, "--channel", channel, "--with-conda", "hostile")
    assert error["code"] == "archive-unsafe"
    assert list(tmp_path.parent.glob("*/escaped")) == list(folder.path.iterdir()) == []
