"""Environments that a user made without provision."""

import hashlib
import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

from uv import find_uv_bin

from tests.support.cli import run
from tests.support.exporting import conda_forge_programs
from tests.support.work import cached, install_conda, work_folder


def conda_forge_python(minor, subdir="linux-64"):
    spec = f"python {minor}.*"
    prefix = cached(f"python-{minor}-{subdir}", spec, lambda p: install_conda(p, subdir, spec))
    return prefix / ("python.exe" if subdir == "win-64" else "bin/python")


def with_micromamba(prefix, subdir, *specs):
    command = [conda_forge_programs("micromamba") / "micromamba", "create", "--yes", "--no-rc"]
    command += ["--prefix", prefix, "--platform", subdir, "--channel", "conda-forge", "--no-pyc"]
    variables = {"MAMBA_ROOT_PREFIX": work_folder() / "mamba", "CONDA_OVERRIDE_WIN": "10"}
    result = run([*command, *specs], env=variables)
    assert result.returncode == 0, result.stdout + result.stderr


class Theirs:
    """A Linux venv or conda environment. `folder` runs provision, and holds the variables."""

    def __init__(self, folder, prefix):
        self.folder, self.prefix = folder, Path(prefix)
        self.python = self.prefix / "bin" / "python"

    @classmethod
    def venv(cls, folder, base, *requirements, name="my venv's & $(id)"):
        run([base, "-m", "venv", "--without-pip", folder / name], check=True)
        made = cls(folder, folder / name)
        made.install(*requirements)
        return made

    @property
    def site(self):
        return next(self.prefix.glob("lib/python3.*/site-packages"))

    def pip(self, *arguments):
        cache = Path(self.folder.env["PROVISION_CACHE_DIR"])
        cache.mkdir(exist_ok=True)
        (cache / ".provision-cache").touch()
        variables = {**self.folder.env, "UV_DEFAULT_INDEX": self.folder.env.get("PIP_INDEX_URL")}
        command = [find_uv_bin(), "pip", *arguments, "--python", self.python]
        result = run([*command, "--cache-dir", cache / "uv"], env=variables)
        assert result.returncode == 0, result.stderr
        (self.prefix / ".lock").unlink(missing_ok=True)  # pip leaves none

    def install(self, *requirements):
        if requirements:
            self.pip("install", *requirements)

    def run(self, *arguments, env=None):
        return run([self.python, *arguments], env={**self.folder.env, **(env or {})})

    def evaluate(self, code, **options):
        result = self.run("-c", code, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def doctor(self, *arguments, **options):
        return doctor(self.folder, "--python", self.python, *arguments, **options)

    def repair(self, *arguments, **options):
        return self.folder.json("repair", "--python", self.python, *arguments, **options)

    def keeps_mode(self, path):
        return True

    def contents(self):
        """Every entry but bytecode, which Python writes as it likes."""
        return {
            str(path.relative_to(self.prefix)): _fingerprint(path, self.keeps_mode(path))
            for path in self.prefix.rglob("*")
            if "__pycache__" not in path.parts
        }


class TheirsOnWindows(Theirs):
    """A venv under Wine, in a `WindowsFolder`."""

    def __init__(self, folder, base, minor):
        super().__init__(folder, folder / "my venv")
        self.python, self.minor = self.prefix / "Scripts" / "python.exe", minor
        folder.run([base, "-m", "venv", "--without-pip", self.prefix], check=True)

    @property
    def site(self):
        return self.prefix / "Lib" / "site-packages"

    def keeps_mode(self, path):
        """Wine makes a program executable when it moves it, and Windows has no such bits."""
        return path.suffix != ".exe"

    def install(self, *arguments):
        """From Linux, which is many times faster."""
        command = [find_uv_bin(), "pip", "install", "--target", self.site, *arguments]
        command += ["--python", sys.executable, "--python-version", self.minor]
        result = run([*command, "--python-platform", "x86_64-pc-windows-msvc"])
        assert result.returncode == 0, result.stderr

    def run(self, *arguments, **options):
        return self.folder.run([self.python, *arguments], **options)


def _fingerprint(path, with_mode):
    if path.is_symlink() or path.is_dir():
        return os.readlink(path) if path.is_symlink() else "folder"
    status = path.stat()
    small = hashlib.sha256(path.read_bytes()).digest() if status.st_size < 100_000 else None
    return status.st_size, status.st_mode if with_mode else None, small


def doctor(folder, *arguments, **options):
    """The JSON report, once its exit status has been seen to agree with it."""
    result = folder.provision("doctor", "--json", *arguments, status=None, **options)
    return checked_report(json.loads(result.stdout), result.returncode)


def checked_report(report, status):
    assert "findings" in report, report
    assert status == (1 if faults(report) else 0), report
    assert all(finding["fix"] for finding in report["findings"] if finding["cause"] != "harmless")
    return report


def faults(report):
    """Each as its cause and the file or package that it names."""
    return [
        (finding["cause"], finding.get("library") or finding.get("package", ""))
        for finding in report["findings"]
        if finding["cause"] != "harmless"
    ]


@contextmanager
def set_aside(path):
    """The block may put another file in its place."""
    kept = path.rename(path.with_name("set aside"))
    try:
        yield path
    finally:
        kept.replace(path)


def replace_file(path, content):
    """Installed files are hard links into a cache that other tests use."""
    path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
