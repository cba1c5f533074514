"""From each state that WSL may be in to a distribution that works, under the stand-in."""

import os
import pty
import select
import shutil
import termios
import time

import pytest

from tests.support.cli import REPOSITORY
from tests.support.wine import CHECKOUT
from tests.support.wsl_service import INSTALLING, WslError
from tests.windows.folder import WindowsFolder

pytestmark = pytest.mark.wine
CREATE = ("create", "--tf", "2.21", "--wsl")
HELLO = ("wsl", "run", "echo", "hello")  # the least that needs the whole set-up


@pytest.fixture
def folder(wine, machine, real_windows_cache):
    yield WindowsFolder(wine, path := wine.folder(), machine.variables | real_windows_cache)
    shutil.rmtree(path.parent)


def on_a_console(folder, *arguments, answer=b""):
    """Returns the exit status and what it showed. `answer` is typed at the first question."""
    terminal, console = pty.openpty()
    termios.tcsetwinsize(console, (50, 300))
    command, shown = [folder.wine.python, "-m", "provisioner", *arguments], b""
    with folder.start(command, stdin=console, output=console) as process:
        deadline = time.monotonic() + 300
        while process.poll() is None and time.monotonic() < deadline:
            if select.select([terminal], [], [], 0.2)[0]:
                shown += os.read(terminal, 1 << 16)
            elif b"[y/N]" in shown and answer:
                os.write(terminal, answer)
                answer = b""
        process.kill()
    while select.select([terminal], [], [], 0.5)[0]:
        shown += os.read(terminal, 1 << 16)
    os.close(console), os.close(terminal)
    return process.returncode, shown


@pytest.mark.parametrize(
    ("state", "code", "advice"),
    [
        ({"version": None, "is_on": False}, "absent", "wsl --install --no-distribution"),
        ({"is_on": False}, "turned-off", "wsl --install --no-distribution"),
        ({"is_on": False, "restart_pending": True}, "restart-pending", "Restart Windows"),
        ({"version": "2.3.26.0"}, "too-old", "wsl --update"),
        ({"version": ""}, "too-old", "wsl --update"),
        ({"is_forbidden": True}, "forbidden", "Ask them"),
        ({"build": 19043}, "windows-too-old", "Update Windows"),
    ],
    ids=str,
)
def test_what_only_a_person_can_end_gets_one_fix_and_wsl_isnt_started(
    folder, machine, state, code, advice
):
    machine.become(**state)
    error = folder.error(*CREATE)

    assert error["code"] == f"wsl-{code}" and len(error["fixes"]) == 1 and advice in error["fix"]
    assert folder.json("wsl")["state"] == code
    assert not machine.service.calls and not list(folder.path.iterdir())


def test_wsls_own_errors_are_known_by_their_codes(folder, machine):
    machine.become(has_virtualisation=False)
    assert "UEFI" in folder.error(*CREATE)["fix"]

    def refusing(code):
        def before(_):
            raise WslError(code)

        machine.service.before = before
        return folder.error(*CREATE)

    assert refusing("ERROR_ACCESS_DISABLED_BY_POLICY")["code"] == "wsl-forbidden"
    assert refusing("InstallDistro/WININET_E_CANNOT_CONNECT")["code"] == "wsl-no-network"
    assert "Fehlercode: Wsl/Service/E_UNEXPECTED" in refusing("E_UNEXPECTED")["message"]


def test_a_mistyped_or_dry_command_sets_nothing_up(folder, machine):
    assert folder.error(*CREATE, "--whith", "pandas", status=2)["code"] == "usage"
    assert list(folder.json(*CREATE, "--dry-run")["platforms"]) == ["linux-64"]
    assert not machine.service.calls


def test_it_offers_to_turn_wsl_on_and_goes_on_after_the_restart(folder, machine):
    machine.become(version=None, is_on=False)
    assert on_a_console(folder, *HELLO, answer=b"n\r")[0] == 1 and not machine.service.calls

    status, shown = on_a_console(folder, *HELLO, answer=b"y\r")
    assert status == 1 and b"Restart" in shown
    assert machine.service.calls == [["--install", "--no-distribution"]]
    machine.become()
    assert folder.provision(*HELLO).stdout == "hello\n"


def test_it_offers_to_update_wsl_and_goes_on_at_once(folder, machine):
    machine.become(version="2.0.9.0")
    status, shown = on_a_console(folder, *HELLO, answer=b"y\r")
    assert status == 0 and b"hello" in shown and machine.service.calls[0] == ["--update"]


def test_other_distributions_are_left_alone_even_under_our_name(folder, machine):
    theirs = machine.service.register("provision", folder / "theirs")
    assert folder.error(*CREATE)["code"] == "wsl-name-taken"
    assert folder.error("wsl", "remove", "--yes")["code"] == "wsl-name-taken"
    assert theirs.disk.exists() and not machine.service.calls


def test_a_half_made_distribution_is_made_again(folder, machine):
    ubuntu = machine.service.register("Ubuntu", folder / "ubuntu")
    half = machine.service.register("provision", machine.folder / "provision-disk-1", INSTALLING)

    assert folder.json("wsl")["state"] == "incomplete"
    assert folder.provision(*HELLO).stdout == "hello\n"
    assert machine.ours is not half and not half.disk.parent.exists()
    assert ubuntu.disk.exists() and "Ubuntu" not in [w for c in machine.service.calls for w in c]


def test_each_kind_of_damage(folder, machine):
    folder.provision(*HELLO)
    saved = machine.ours.root / "root/saved.txt"
    saved.write_text("the user's")

    shutil.rmtree(machine.ours.root / "opt/provision/tools")
    assert on_a_console(folder, *HELLO)[0] == 0 and saved.exists()

    machine.ours.flags = 7
    machine.service.record(machine.ours)
    assert folder.json("wsl")["state"] == "version-1"
    machine.ours.flags = 15
    machine.service.record(machine.ours)

    os.truncate(machine.ours.disk, 0)
    error = folder.error(*CREATE)
    assert error["code"] == "wsl-damaged" and saved.exists()

    machine.ours.disk.unlink()
    assert "part of this command's input may be lost" in folder.provision(*HELLO, status=1).stderr
    assert folder.provision(*HELLO).stdout == "hello\n"


def test_a_moved_disk_stays_ours_and_remove_asks_first(folder, machine):
    folder.provision(*HELLO)
    (moved := folder / "on another drive").mkdir()
    machine.ours.disk = machine.ours.disk.rename(moved / "ext4.vhdx")  # `wsl --manage --move`
    machine.service.record(machine.ours)
    (machine.folder / "notes.txt").write_text("the user's")
    state = folder.json("wsl")
    refusal = folder.error("wsl", "remove")

    assert (state["state"], state["disk_bytes"]) == ("ready", 2_000_000)
    assert refusal["code"] == "not-confirmed" and machine.service.distributions
    folder.follow(refusal)
    assert not machine.service.distributions and (machine.folder / "notes.txt").exists()
    assert folder.json("wsl")["state"] == "not-set-up"


def test_a_new_version_of_the_tool_is_brought_in(folder, machine, tmp_path):
    folder.provision(*HELLO)
    checkout = tmp_path / "checkout"
    for name in ("provisioner", "envs"):
        shutil.copytree(REPOSITORY / name, checkout / name)
    shutil.copy(REPOSITORY / "pyproject.toml", checkout)
    (checkout / "provisioner/__init__.py").write_text('__version__ = "99.0"\n')

    said = folder.provision("wsl", "run", "provision", "--version", env={CHECKOUT: checkout})
    assert said.stdout == "provision 99.0\n"
    assert len(list((machine.ours.root / "opt/provision/tools").iterdir())) == 1


STEPS = ["--install", "/bin/true", "cat", "--directory=/", "--terminate", "mkdir"]
STEPS += ["--ignore-zeros", "provisioner.wsl.completion"]


@pytest.mark.parametrize("step", STEPS)
def test_after_a_kill_at_any_step_the_same_command_goes_on(folder, machine, step):
    with folder.start([folder.wine.python, "-m", "provisioner", *HELLO]) as process:
        # As the step begins. WSL's service then carries it out, or the part that it was sent.
        machine.service.before = lambda words: step in words and process.kill()
        assert process.wait() == -9
    machine.service.before = lambda _: None
    machine.service.wait_until_idle()

    assert folder.provision(*HELLO).stdout == "hello\n"
    assert len(list((machine.ours.root / "opt/provision/tools").iterdir())) == 1
    assert len(list(machine.folder.glob("*/*.vhdx"))) == 1
