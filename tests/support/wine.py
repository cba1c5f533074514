"""Real Windows programs under Wine, the tool among them.

with Wine() as wine:
    result = wine.provision("create", "--tf", "2.10", cwd=wine.drive_c / "project")
"""

import contextlib
import fcntl
import os
import pty
import shutil
import signal
import subprocess
import tempfile
import termios
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import IO, Self

import certifi
from filelock import FileLock

from tests.support import standins
from tests.support.work import (
    REPOSITORY,
    cached,
    install_conda,
    install_windows_wheels,
    work_folder,
)

# A Path stands for its Windows spelling; a str is passed as it is.
Argument = str | Path
Result = subprocess.CompletedProcess[str]

PYTHON = "3.11"
CHECKOUT = "TESTED_CHECKOUT"
# Everything else in our environment describes Linux, and would mislead a Windows program.
INHERITED = ("HOME", "USER", "PATH", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "UV_DEFAULT_INDEX")
# h5py needs Microsoft's own C runtime. Without the debugger, a crash ends instead of waiting.
# The desktop would inherit a program's output pipes, and keep them open for as long as any uses it.
OVERRIDES = "ucrtbase=n,b;explorer.exe,winedbg.exe,winemenubuilder.exe=d"
# Wine's own Visual C++ runtime would otherwise stand in for every copy of Microsoft's.
MICROSOFTS_RUNTIME = f"{OVERRIDES};msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n,b"
# Every file operation is several round trips to wineserver. They are three times as fast when
# both sides share a core, and neither has to wake another.
ONE_CORE = ("taskset", "--cpu-list", str(max(os.sched_getaffinity(0))))


class Wine:
    """The work folder's Wine prefix, which several test processes may use at once."""

    def __init__(self) -> None:
        if not shutil.which("wine") or not shutil.which(standins.MINGW):
            raise RuntimeError("Install wine, wine64 and gcc-mingw-w64-x86-64-win32 first.")
        self.prefix = work_folder() / "wine-prefix"
        self.drive_c = self.prefix / "drive_c"
        self.python = _windows_python()
        self._users: IO[str] | None = None
        self._turn = FileLock(work_folder() / "wine-server.lock")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Make the prefix if need be, and keep its server running until `close`."""
        if self._users:
            return
        with self._turn:
            sources = [path.read_bytes() for path in sorted(standins.SOURCES.iterdir())]
            cached(self.prefix.name, sources, self._create_prefix)
            self._users = (work_folder() / "wine-users.lock").open("w")
            fcntl.flock(self._users, fcntl.LOCK_SH)
            self._quietly("wineserver", "--persistent", check=False)  # fails if it already runs
            # The first program starts Wine's services, which would hold its output pipes open.
            self._quietly("wine", "cmd", "/c", "exit")

    def close(self) -> None:
        """Stop this prefix's server and its programs, unless another `Wine` still uses them."""
        if not self._users:
            return
        with self._turn, self._users, contextlib.suppress(BlockingIOError):
            users, self._users = self._users, None
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._stop_server()

    def provision(self, *arguments: Argument, **options) -> Result:
        """Run the checkout's current code. The options are those of `run`."""
        return self.run([self.python, "-m", "provisioner", *arguments], **options)

    def powershell(self, *arguments: Argument, **options) -> Result:
        """Run PowerShell 7 for Windows. The options are those of `run`, less `input`."""
        command = [windows_powershell(), "-NoProfile", "-NonInteractive", *arguments]
        return self.run_on_console(command, **options)

    def run_on_console(self, command: Sequence[Argument], **options) -> Result:
        """Without a console, PowerShell runs nothing and exits with 0. A terminal gives it one."""
        terminal, console = pty.openpty()
        try:
            termios.tcsetwinsize(console, (50, 200))
            return self.run(command, stdin=console, **options)
        finally:
            os.close(console)
            os.close(terminal)

    def run(
        self,
        command: Sequence[Argument],
        *,
        input: str = "",
        timeout: float = 1500,
        check: bool = False,
        encoding: str = "utf-8",
        **options,
    ) -> Result:
        """Run a Windows program to its end. The other options are those of `popen`.

        `encoding` only decodes: Python writes cp1252 to a pipe unless PYTHONUTF8=1 is in `env`.
        """
        with self.popen(command, **options) as process:
            try:
                streams = process.communicate(input.encode(encoding), timeout)
            except BaseException:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        out, err = (data.decode(encoding, "replace").replace("\r\n", "\n") for data in streams)
        if check and process.returncode:
            raise AssertionError(f"{command} exited with {process.returncode}:\n{out}\n{err}")
        return Result(process.args, process.returncode, out, err)

    def popen(
        self,
        command: Sequence[Argument],
        *,
        cwd: Path | None = None,
        env: Mapping[str, Argument] | None = None,
        path: Sequence[Path] = (),
        driver: bool = True,
        all_cores: bool = False,
        stdin: int = subprocess.PIPE,
        output: int = subprocess.PIPE,
    ) -> subprocess.Popen[bytes]:
        """Start a Windows program.

        `path` goes first on PATH, and `driver=False` hides the stand-in driver. `all_cores` suits
        a program that computes more than it opens files.
        """
        if not self._users:
            raise RuntimeError("Wine isn't started: use `with Wine() as wine`.")
        variables = self._environment() | {k: self._spell(v) for k, v in (env or {}).items()}
        if path:
            variables["WINEPATH"] = ";".join(map(self.windows_path, path))
        if not driver:
            variables["WINEDLLOVERRIDES"] += ";nvcuda,nvml=d"
        # Pipes or a terminal: Windows Python dies when Wine hands it a file as a standard stream.
        return subprocess.Popen(
            [*_fixed_heap(), *(() if all_cores else ONE_CORE), "wine", *map(self._spell, command)],
            cwd=cwd or self.drive_c,
            env=variables,
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def folder(self, name: str = "project") -> Path:
        """A new, empty folder of that name with a short path on drive C. The caller deletes it."""
        folder = Path(tempfile.mkdtemp(prefix="t", dir=self.drive_c)) / name
        folder.mkdir(parents=True)
        return folder

    def windows_path(self, path: Path) -> str:
        path = Path(os.path.abspath(path))
        if path.is_relative_to(self.drive_c):
            return str(PureWindowsPath("C:/", path.relative_to(self.drive_c)))
        return str(PureWindowsPath("Z:", path))

    def linux_path(self, path: str) -> Path:
        """The reverse of `windows_path`. It keeps the letter case that it is given."""
        windows = PureWindowsPath(path.removeprefix("\\\\?\\"))
        root = {"C:": self.drive_c, "Z:": Path("/")}[windows.drive.upper()]
        return root.joinpath(*windows.parts[1:])

    def url(self, path: Path) -> str:
        """The file:// URL of a local channel or index, for a Windows program."""
        return PureWindowsPath(self.windows_path(path)).as_uri()

    def _spell(self, argument: Argument) -> str:
        return self.windows_path(argument) if isinstance(argument, Path) else argument

    def _environment(self) -> dict[str, str]:
        certificates = Path(os.environ.get("SSL_CERT_FILE") or certifi.where())
        return {name: value for name, value in os.environ.items() if name.upper() in INHERITED} | {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            CHECKOUT: self.windows_path(REPOSITORY),
            "WINEDLLOVERRIDES": OVERRIDES,
            "LC_ALL": "C.UTF-8",  # how Wine spells file names on the Linux side
            "SSL_CERT_FILE": self.windows_path(certificates),
        }

    def _quietly(self, *command: str, check: bool = True, **variables: str) -> None:
        null = subprocess.DEVNULL
        subprocess.run(
            [*_fixed_heap(), *ONE_CORE, *command],
            env=self._environment() | variables,
            stdin=null,
            stdout=null,
            stderr=null,
            check=check,
            timeout=600,
            start_new_session=True,
        )

    def _stop_server(self) -> None:
        # wineserver finds its server through WINEPREFIX, so other prefixes aren't touched.
        self._quietly("wineserver", "--kill", check=False)
        self._quietly("wineserver", "--wait")

    def _create_prefix(self, prefix: Path) -> None:
        # Without mscoree and mshtml, Wine doesn't offer to download Mono and Gecko.
        overrides = "mscoree,mshtml,winemenubuilder.exe=d"
        self._quietly("wine", "winecfg", "-v", "win10", WINEDLLOVERRIDES=overrides)
        self._quietly("wineserver", "--wait")
        system = prefix / "drive_c/windows/system32"
        standins.build_bcryptprimitives(system)
        standins.build_driver(system, "win-64")


@cache
def _fixed_heap() -> tuple[str, ...]:
    """Now and then a random heap covers 0x7ffe0000, and Debian's Wine then can't start a program.

    Its parent sees "Internal error" (1359). Some containers forbid the cure.
    """
    prefix = ("setarch", "--addr-no-randomize")
    return () if subprocess.run([*prefix, "true"], capture_output=True).returncode else prefix


def powershell() -> Path:
    """Real PowerShell, built for Linux. Wine's own `powershell` does nothing and exits with 0."""
    return _powershell_for("linux-64") / "bin/pwsh"


def windows_powershell() -> Path:
    return _powershell_for("win-64") / "powershell/pwsh.exe"


def _powershell_for(subdir: str) -> Path:
    spec = "powershell 7.*"
    return cached(f"powershell-{subdir}", spec, lambda prefix: install_conda(prefix, subdir, spec))


def _windows_python() -> Path:
    """A Windows python.exe that has the tool's dependencies, and imports it from the checkout."""
    requirements = REPOSITORY / "requirements-dev.txt"

    def build(prefix: Path) -> None:
        install_conda(prefix, "win-64", f"python {PYTHON}.*")
        site = prefix / "Lib/site-packages"
        install_windows_wheels(site, "--requirements", str(requirements), python=PYTHON)
        # Not PYTHONPATH, which would reach the environments that the tool makes.
        (site / "checkout.pth").write_text(finder)

    # From a variable, so that several checkouts can share a work folder.
    finder = f"import os, sys; sys.path.append(os.environ['{CHECKOUT}'])\n"
    recipe = (PYTHON, finder, requirements.read_bytes())
    return cached("windows-python", recipe, build) / "python.exe"
