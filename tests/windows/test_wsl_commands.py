"""The usual commands, typed in Windows for an environment in the stand-in for WSL2."""

import json
import os
import pty
import select
import shutil
import signal
import socket
import subprocess
import termios
import time
import tomllib

import pytest

from tests.support.cli import wait_until
from tests.support.server import Server
from tests.support.wsl import WslMachine, windows_jupyter_runs
from tests.windows.folder import WindowsFolder

pytestmark = pytest.mark.wine
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"
WAITING = """
import time
try:
    open("started", "w").close()
    time.sleep(100)
except KeyboardInterrupt:
    print("tidied up")
    raise SystemExit(5)
"""


@pytest.fixture(scope="module")
def machine(wine):
    """One for all of these tests, since setting it up takes a while."""
    with WslMachine(wine) as started:
        yield started


@pytest.fixture(scope="module")
def new_folder(wine, machine, registry, real_windows_cache):
    """Makes folders whose commands have only the small registry, once WSL2 is set up."""
    variables, made = machine.variables | real_windows_cache, []
    wine.provision("wsl", "run", "true", env=variables, check=True)
    variables |= registry.variables(wine.url(registry.root))

    def new(name="project"):
        made.append(wine.folder(name))
        jupyter = {"JUPYTER_DATA_DIR": made[-1].parent / "jupyter"}
        return WindowsFolder(wine, made[-1], variables | jupyter)

    yield new
    for path in made:
        shutil.rmtree(path.parent)


@pytest.fixture(scope="module")
def shared(new_folder):
    """For the tests that leave its environment as it is."""
    folder = new_folder("José 田中 & co")
    folder.created = folder.json("create", "--tf", "2.4", "--wsl")
    return folder


@pytest.fixture
def project(new_folder):
    folder = new_folder("José 田中 & co")
    folder.provision("create", "--tf", "2.4", "--wsl")
    return folder


def forwarded(folder, *arguments, **options):
    return folder.start([folder.wine.python, "-m", "provisioner", *arguments], **options)


def test_it_is_made_and_runs(shared, machine):
    code = "import sys, tensorflow as tf; print(sys.platform, set(tf.markers.values()), input())"
    local = tomllib.loads((shared / ".provision/local.toml").read_text())

    assert shared.provision("run", "python", "-c", code, input="田\n").stdout == "linux {1} 田\n"
    assert list(shared.created["platforms"]) == ["linux-64"]
    assert shared.created["lock"] == shared.wine.windows_path(shared / "tf-2.4.conda-lock.yml")
    assert shared.created["prefix"].startswith(r"\\wsl.localhost\provision\opt")
    assert local["environments"] == {"tf-2.4": {"wsl": True}} and not shared.prefix().exists()
    assert not list((machine.folder / "running").iterdir())


def test_arguments_and_variables_arrive_as_they_were_meant(shared):
    (shared / "data set").mkdir(exist_ok=True)
    here = "/mnt/c/" + shared.path.relative_to(shared.wine.drive_c).as_posix()
    text = ['a "b" $HOME; `id` %PATH%', "", r"\d+\.\w", r"one\ntwo words", "*", "--json"]
    paths = {
        shared / "x y.csv": f"{here}/x y.csv",
        r"--in=data set\a.png": "--in=data set/a.png",
        r".\new\runs": "./new/runs",
        r"out\model.h5": "out/model.h5",
    }
    code = f"{ECHO}; import os; print(os.environ['my_Key'], os.environ['DATA'], os.getenv('OS'))"
    env = {"my_Key": "a;b", "DATA": shared / "data set"}
    said = shared.provision("run", "python", "-c", code, *text, *paths, env=env).stdout.splitlines()

    assert json.loads(said[0]) == [*text, *paths.values()]
    assert said[1] == f"a;b {here}/data set None"


def test_exit_statuses_are_the_programs_own(shared):
    endings = {"exit 3": 3, "exit 67": 67, "exit 87": 87, "kill -9 $$": 137}
    for ending, status in endings.items():
        assert shared.provision("run", "sh", "-c", ending, status=status).stdout == ""
    assert "no program nothing" in shared.provision("run", "nothing", status=127).stderr


def test_a_backslash_that_may_be_text_gets_a_warning(shared):
    result = shared.provision("run", "python", "-c", ECHO, r"runs\new")
    assert json.loads(result.stdout) == [r"runs\new"] and "write it with /" in result.stderr


def test_a_folder_that_wsl_cant_reach_is_refused(shared, machine):
    wine, count = shared.wine, len(machine.service.calls)
    share = shared.provision("run", "python", r"\\server\share\a.py", status=1).stderr
    assert "can't reach" in share and len(machine.service.calls) == count

    late = wine.folder("plugged in later")  # so WSL2 hasn't mounted it
    (drive := wine.prefix / "dosdevices/w:").symlink_to(late)
    try:
        said = shared.provision("run", "mkdir", "-p", r"W:\out", status=1).stderr
    finally:
        drive.unlink()
    assert "can't reach W:\\" in said and not (machine.ours.root / "mnt/w").exists()


def test_ctrl_c_reaches_a_program_whose_input_is_redirected(project):
    with forwarded(project, "run", "python", "-c", WAITING) as process:
        wait_until((project / "started").exists, process)
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"tidied up\n", 5)


def test_a_kill_ends_the_program_and_its_children(project, machine):
    with forwarded(project, "run", "sh", "-c", "sleep 100 & touch started; wait") as process:
        wait_until((project / "started").exists, process)
        running = machine.ours.running.processes()
        process.kill()
    assert "sleep" in [each.name() for each in running]
    deadline = time.monotonic() + 30
    while machine.ours.running.processes():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert not list((machine.folder / "running").iterdir())


def test_when_wsl_is_shut_down_it_says_so(project, machine):
    with forwarded(project, "run", "python", "-c", WAITING) as process:
        wait_until((project / "started").exists, process)
        machine.service.terminate(machine.ours)
        assert b"WSL2 stopped before" in process.stderr.read() and process.wait() == 1


def test_the_shell_is_linuxs_and_has_the_tool(project):
    terminal, console = pty.openpty()
    termios.tcsetwinsize(console, (50, 200))
    shown, typed = b"", [b"provision add leaf; leaf > seen; exit 4\r"]
    with forwarded(project, "shell", stdin=console, output=console) as process:
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            if select.select([terminal], [], [], 0.2)[0]:
                shown += os.read(terminal, 1 << 16)
            elif b"(tf-2.4)" in shown and typed:
                os.write(terminal, typed.pop())
        process.kill()
    os.close(console), os.close(terminal)

    assert process.returncode == 4, shown
    assert (project / "seen").read_text() == "2.0\n"
    assert project.error("activate")["fixes"][0]["command"] == ["provision", "shell"]


def test_the_other_commands(project):
    (project / "my lib").mkdir()
    (project / "my lib/setup.py").write_text("import setuptools; setuptools.setup(name='mine')")
    project.provision("add", "leaf<2", r".\my lib")
    assert '"./my lib"' in (project / "provision.toml").read_text()
    assert project.json("why", "leaf")["packages"][0]["version"] == "1.0"
    project.provision("remove", "mine")
    assert project.json("upgrade", "--tf", "2.10")["name"] == "tf-2.10"
    assert project.json("doctor")["gpus"] and project.json("sync")["changed"] is False
    assert [row["state"] for row in project.json("list")["environments"]] == ["ready"]
    mine = project.wine.windows_path(project.path)
    assert mine in [row["project"] for row in project.json("list", "--all")["environments"]]
    project.provision("export", "requirements", "-o", project / "out.txt")
    assert "leaf==1.0" in (project / "out.txt").read_text()
    assert project.json("delete")["deleted"].endswith("\\tf-2.10")
    assert [row["state"] for row in project.json("list")["environments"]] == ["not-installed"]
    assert project.json("cache", "prune")["wsl"]["packages"] > 0


def test_fix_and_its_next_command_speak_powershell(project):
    (project / "it's $mine.py").write_text("import leaf\nprint(leaf.__version__)\n")
    tool = f"& '{project.wine.windows_path(project.wine.python)}' -m provisioner"
    fixing = f"{tool} fix --yes python (Resolve-Path '.\\it''s $mine.py').Path"
    said = project.powershell("-Command", fixing)
    assert "It runs" in said.stderr, said.stderr
    again = next(line for line in said.stderr.splitlines() if "provision run" in line)
    (project / "again.ps1").write_text(tool + again.partition("provision")[2], "utf-8-sig")

    assert "'C:\\" in again
    assert project.powershell("-File", "again.ps1").stdout.strip() == "2.0"


def test_a_kernel_for_windows_jupyter(project):
    kernel = project.json("kernel")
    cells = ["import os, sys; print(sys.platform, os.environ['PROVISION_ENV'])", "INTERRUPT"]

    assert windows_jupyter_runs(project, kernel["kernel"], cells) == [
        "linux tf-2.4",
        "KeyboardInterrupt",
    ]
    project.provision("delete", "--forget")
    assert project.json("kernel", "--remove", "--name", "tf-2.4")["removed"]


def test_it_moves_between_windows_and_wsl(new_folder, wine, both_registry):
    folder = new_folder()
    folder.env |= both_registry.variables(wine.url(both_registry.root))
    where = ("run", "python", "-c", "import sys; print(sys.platform)")
    folder.provision("create", "--tf", "2.4", "--source", "pip", "--prefix", folder / "env")

    folder.provision("sync", "--wsl")
    assert folder.provision(*where).stdout == folder.provision(*where).stdout == "linux\n"
    assert folder.json("list")["environments"][0]["platforms"] == ["win-64", "linux-64"]
    folder.provision("sync", "--no-wsl")
    assert folder.provision(*where).stdout == "win32\n"


def test_a_teammates_lock_for_linux_leads_here(shared, new_folder):
    def clone():
        folder = new_folder()
        for file in shared.path.glob("*.*ml"):
            shutil.copy(file, folder.path)
        return folder

    folder = clone()
    error = folder.error("sync")
    assert error["fixes"][0]["command"][:2] == ["provision", "sync"]
    assert json.loads(folder.follow(error).stdout)["lock_written"] is False
    assert "--wsl" not in clone().error("sync", env={"STANDIN_CAPABILITY": "5.2"})["fix"]
    ran = clone().provision("fix", "--yes", "--json", "python", "-c", "import os; os.uname()")
    assert json.loads(ran.stdout)["outcome"] == "runs"


def test_a_windows_and_a_linux_command_take_turns(project, wine, registry):
    with Server(registry.root) as server:
        server.misbehave("repodata.json", "stall")
        env = registry.variables(server.url)
        with forwarded(project, "add", "leaf", env=env) as linux:
            wait_until(server.stalling.is_set, linux)
            native = ("create", "--tf", "2.4", "-n", "other", "--platform=linux-64", "--no-install")
            with forwarded(project, *native) as windows:
                assert b"Waiting for another" in windows.stderr.readline()
                server.resume()
                assert linux.communicate() and windows.communicate()
    tables = tomllib.loads((project / "provision.toml").read_text())["environments"]
    assert tables["tf-2.4"]["requirements"] == ["leaf"] and "other" in tables


def test_a_mirror_on_localhost_and_its_login_carry_over(new_folder, machine, registry):
    folder, secret = new_folder(), "s3cret-word"
    machine.shares_network = False  # so only the tunnel leads to Windows' localhost
    machine.service.terminate(machine.ours)
    try:
        with Server(registry.root, login=f"ann:{secret}") as server:
            url = server.url.replace("//", f"//ann:{secret}@")
            (folder.path.parent / "pip.ini").write_text(f"[global]\nindex-url = {url}/simple\n")
            (folder.path.parent / "condarc").write_text(f"channel_alias: {url}/conda\n")
            folder.env = {k: v for k, v in folder.env.items() if k not in registry.variables()}
            folder.env["PIP_CONFIG_FILE"] = folder.path.parent / "pip.ini"
            folder.env["CONDARC"] = folder.path.parent / "condarc"
            folder.provision("cache", "clean")
            folder.provision("create", "--tf", "2.4", "--wsl", "--with", "leaf")
            assert server.asked_for("leaf-2.0") and server.asked_for("python-3.8")
    finally:
        machine.shares_network = True
        machine.service.terminate(machine.ours)
    places = [machine.ours.root / "root", machine.ours.root / "opt", machine.folder, folder.path]
    assert subprocess.run(["grep", "-rlF", secret, *places]).returncode == 1
    assert secret not in str(machine.service.calls)


def test_a_proxy_on_localhost_serves_the_users_program(shared, machine):
    code = "import urllib.request as u; print(u.urlopen('http://data.invalid/a').read().decode())"
    machine.shares_network = False
    machine.service.terminate(machine.ours)
    try:
        with socket.create_server(("127.0.0.1", 0)) as proxy:
            proxy.settimeout(60)
            env = {"HTTP_PROXY": f"http://localhost:{proxy.getsockname()[1]}"}
            with forwarded(shared, "run", "python", "-c", code, env=env) as process:
                with proxy.accept()[0] as connection:
                    assert connection.recv(1000).startswith(b"GET http://data.invalid/a ")
                    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nthrough")
                assert process.communicate()[0] == b"through\n"
    finally:
        machine.shares_network = True
        machine.service.terminate(machine.ours)
