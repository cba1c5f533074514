"""Downloading, unpacking and the settings that they follow, without an environment."""

import hashlib
import os
import random
import shutil
import socket
import sys
import tarfile
import time
from functools import partial

import pytest

from provisioner.cache import conda_packages
from provisioner.cache.pruning import clean_cache
from provisioner.cli.render.output import ConsoleReporter
from provisioner.cli.render.transfer import Transfer
from provisioner.engines import dns, http, settings
from provisioner.engines.uv_settings import connection_variables
from provisioner.errors import ProvisionError
from provisioner.locking.model import Package
from provisioner.system.cache import leave_cache
from provisioner.system.processes import run_together
from tests.support.cli import run
from tests.support.packages import build_conda_package, build_wheel, index_wheels
from tests.support.server import Server
from tests.support.work import install_system_packages

PAYLOAD = random.Random(0).randbytes(4_100_000)
FETCH = """
import sys
from provisioner.cli.render.output import reporter
from provisioner.errors import ProvisionError
from provisioner.install.fetching import fetch_all
from provisioner.locking.model import Package

package = Package("conda", "bulky", "1.0", *sys.argv[1:])
try:
    fetch_all([package], None, None, reporter, offline=False)
except ProvisionError as error:
    print(error.code, error.message, *(fix.summary for fix in error.fixes))
"""
STAGE = """
import platform, sys
from pathlib import Path
from provisioner.cli.render.output import reporter
from provisioner.repair.staging import stage_wheels

python, version, into = Path(sys.executable), platform.python_version(), Path(sys.argv[1])
stage_wheels({"bulky": "1.0"}, python, version, Path(sys.prefix), into, reporter, as_prefix=False)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVISION_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def bulky(tmp_path_factory):
    channel = tmp_path_factory.mktemp("channel")
    path = build_conda_package(channel, "bulky", "1.0", {"data": PAYLOAD}, archive=".tar.bz2")
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    return Package("conda", "bulky", "1.0", path.as_uri(), sha256)


@pytest.mark.parametrize(
    ("status", "code"),
    [
        *((status, "") for status in (429, 503, 520, 522, 524)),
        *((status, "request-refused") for status in (400, 501, 525, 526)),
        (404, "not-found"),
        (403, "not-authorised"),
        (511, "login-page"),
    ],
)
def test_a_status_is_retried_only_if_that_can_help(tmp_path, status, code):
    (tmp_path / "file").write_bytes(b"content")
    with Server(tmp_path) as server:
        server.misbehave("file", status)
        try:
            http.download(f"{server.url}/file", tmp_path / "copy", lambda *_: None)
            outcome = ""
        except ProvisionError as error:
            outcome = error.code

    assert (outcome, len(server.requests)) == (code, 1 if code else 2)


@pytest.mark.parametrize("failures", [0, 1])
def test_downloads_share_a_lookup_and_ask_again_if_it_failed(tmp_path, monkeypatch, failures):
    asked, system = [], socket._socket.getaddrinfo

    def name_server(host, *question):
        asked.append(host)
        time.sleep(0.1)
        if len(asked) <= failures:
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return system(host, *question)

    monkeypatch.setattr(socket._socket, "getaddrinfo", name_server)
    dns.forget_lookups()
    (tmp_path / "file").write_bytes(b"content")
    copies = [tmp_path / f"copy{number}" for number in range(1 if failures else 6)]
    with Server(tmp_path) as server:
        url = f"{server.url}/file"
        run_together([partial(http.download, url, copy, lambda *_: None) for copy in copies], 6)

    assert len(asked) == 1 + failures
    assert {copy.read_bytes() for copy in copies} == {b"content"}


def test_a_login_page_does_not_spoil_what_has_arrived(tmp_path):
    (tmp_path / "file").write_bytes(PAYLOAD)
    with Server(tmp_path) as server, pytest.raises(ProvisionError, match="login page"):
        server.misbehave("file", "truncate", "login")
        http.download(f"{server.url}/file", tmp_path / "copy", lambda *_: None)

    assert (tmp_path / "copy").read_bytes() == PAYLOAD[: len(PAYLOAD) // 2]


def test_a_part_of_a_file_is_read_where_the_server_can(tmp_path):
    (tmp_path / "file").write_bytes(b"0123456789")
    with Server(tmp_path) as server:
        server.misbehave("file", 503, "truncate")
        assert http.read_range(f"{server.url}/file", 2, 4) == b"2345"
        assert http.read_range(f"{server.url}/file", -3, 3) == b"789"
        server.honours_ranges = False
        assert http.read_range(f"{server.url}/file", 2, 4) is None


def test_an_archive_is_kept_until_its_folder_is_in_place(bulky, cache):
    folder = conda_packages.folder_of(bulky)
    folder.write_text("in the way")
    with pytest.raises(OSError):
        conda_packages.fetch(bulky, ConsoleReporter())

    (kept,) = cache.glob("downloads/*.part")
    assert hashlib.sha256(kept.read_bytes()).hexdigest() == bulky.sha256


def test_a_cache_disk_that_fills_is_named_and_nothing_is_fetched_twice(bulky, tmp_path):
    if run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this system doesn't allow mount namespaces")
    script = 'mkdir cache; mount -t tmpfs -o size=6m none cache; "$@"; '
    script += 'mount -o remount,size=20m cache; "$@"; wc -c < cache/pkgs/bulky-1.0-0/data'
    archive = shutil.copy(bulky.url.removeprefix("file://"), tmp_path)
    with Server(tmp_path) as server:
        url = f"{server.url}/{os.path.basename(archive)}"
        fetch = [sys.executable, "-c", FETCH, url, bulky.sha256]
        result = run(["unshare", "-rm", "sh", "-c", script, "sh", *fetch], cwd=tmp_path)

    failure, size = result.stdout.splitlines()
    assert failure.startswith("disk-full") and "PROVISION_CACHE_DIR" in failure
    assert int(size) == len(PAYLOAD)
    assert server.sent == os.path.getsize(archive)


@pytest.mark.parametrize(
    "module", ["raise ImportError('DLL load failed')", "import os; os.abort()"]
)
def test_bzip2_is_unpacked_where_the_fast_library_is_broken(bulky, cache, tmp_path, module):
    (tmp_path / "indexed_bzip2.py").write_text(module)
    command = [sys.executable, "-c", FETCH, bulky.url, bulky.sha256]
    result = run(command, env={"PYTHONPATH": tmp_path}, cwd=tmp_path)

    assert (result.returncode, result.stdout) == (0, "")
    assert (cache / "pkgs/bulky-1.0-0/data").read_bytes() == PAYLOAD


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_cache_is_left_alone(bulky, cache):
    (cache / "pkgs").mkdir(parents=True)
    (cache / ".provision-cache").touch()
    (cache / "pkgs/theirs").touch()
    os.chown(cache / ".provision-cache", 65534, 65534)
    conda_packages.fetch(bulky, ConsoleReporter())
    assert (cache / "user-0/pkgs/bulky-1.0-0/data").exists()

    assert clean_cache(ConsoleReporter()) > len(PAYLOAD)
    assert os.listdir(cache / "pkgs") == ["theirs"]


@pytest.mark.slow
@pytest.mark.skipif(
    os.geteuid() != 0 or not os.path.exists("/dev/fuse"), reason="needs root and FUSE"
)
def test_links_that_differ_only_in_case_on_a_disk_that_ignores_it(tmp_path, cache):
    install_system_packages("ntfs")
    path = tmp_path / "terminals-1.0-0.tar.bz2"
    with tarfile.open(path, "w:bz2") as tar:
        for name, target in (("info/index.json", ""), ("hp2621", ""), ("HP2621", "hp2621")):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE if target else tarfile.REGTYPE, target
            tar.addfile(member)
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    script = "mkdir cache; truncate -s 20M disk; mkntfs -qFf disk; "
    script += "lowntfs-3g -o ignore_case disk cache"
    run(["sh", "-ec", script], cwd=tmp_path, check=True)
    try:
        conda_packages.fetch(Package("conda", "t", "1.0", path.as_uri(), sha256), ConsoleReporter())
        assert (cache / "pkgs/terminals-1.0-0/HP2621").is_file()
    finally:
        leave_cache()
        run(["umount", cache], check=True)


def test_a_wheel_for_an_environment_with_no_lock_resumes_and_is_cached(tmp_path, cache):
    wheel = build_wheel(tmp_path / "simple", "bulky", "1.0", {"data": PAYLOAD + PAYLOAD[::-1]})
    index_wheels(tmp_path / "simple")

    def staged(into):
        env = {"UV_DEFAULT_INDEX": f"{server.url}/simple", "PROVISION_HTTP_RETRIES": 1}
        result = run([sys.executable, "-c", STAGE, tmp_path / into], env=env)
        assert result.returncode == 0, result.stderr
        return (tmp_path / into / "data").read_bytes() == PAYLOAD + PAYLOAD[::-1]

    with Server(tmp_path) as server:
        server.drops_after = 2_000_000
        assert staged("first") and staged("second")
        assert server.sent < 1.2 * wheel.stat().st_size

        server.drops_after = None
        shutil.rmtree(cache / "uv")
        assert staged("third")


def test_pips_settings_are_found_on_macos(tmp_path, monkeypatch):
    folder = tmp_path / "Library/Application Support/pip"
    folder.mkdir(parents=True)
    (folder / "pip.conf").write_text("[global]\nindex-url = https://mirror.example/simple\n")
    for name in ("PIP_INDEX_URL", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "platform", "darwin")

    assert settings.pip_options()["index-url"] == "https://mirror.example/simple"


def test_uvs_indexes_and_proxies_are_read_from_its_file(tmp_path, monkeypatch):
    (tmp_path / "uv.toml").write_text(
        'https-proxy = "http://proxy.example"\nnative-tls = true\nlink-mode = "copy"\n'
        'index = [{name = "ours", url = "https://a.example"}, {url = "local", default = true},\n'
        '  {name = "torch", url = "https://b.example", explicit = true}]\n',
        encoding="utf-16",
    )
    monkeypatch.setattr(os, "environ", {"UV_CONFIG_FILE": str(tmp_path / "uv.toml")})

    assert connection_variables() == {
        "UV_INDEX": "ours=https://a.example",
        "UV_DEFAULT_INDEX": (tmp_path / "local").as_uri(),
        "UV_SYSTEM_CERTS": "1",
        "https_proxy": "http://proxy.example",
    }


def test_progress_gives_bytes_rate_and_time_left():
    resumed = Transfer("downloading", first_bytes=20_000_000, now=0)

    assert resumed.describe(40_000_000, 200_000_000, 10) == "40 MB of 200 MB, 2.0 MB/s, 1:20 left"
