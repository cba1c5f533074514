"""Mirrors, and servers that misbehave."""

import json
import random
import shutil
import ssl

import pytest
from uv import find_uv_bin

from tests.support.cli import Folder, run, wait_until
from tests.support.packages import build_conda_package, build_wheel
from tests.support.server import Server

PASSWORD = "hunter2-s3cret"
PAYLOAD = random.Random(0).randbytes(6_000_000)
ARCHIVES = {"conda": "bulky-1.0-0.conda", "bz2": "bulky-2.0-0.tar.bz2", "pip": "bulky-3.0-py3"}
ADD = {"conda": ("--conda", "bulky==1.0"), "bz2": ("--conda", "bulky==2.0"), "pip": ("bulky",)}
IMPATIENT = {"PROVISION_HTTP_TIMEOUT": 2, "PROVISION_HTTP_RETRIES": 2}


@pytest.fixture(scope="module")
def served(registry, tmp_path_factory):
    own = registry.copy(tmp_path_factory.mktemp("served") / "registry")
    build_conda_package(own.channel, "bulky", "1.0", {"bulky.bin": PAYLOAD})
    build_conda_package(own.channel, "bulky", "2.0", {"bulky.bin": PAYLOAD}, archive=".tar.bz2")
    build_wheel(own.index, "bulky", "3.0", {"bulky.bin": PAYLOAD})
    own.reindex()
    return own


@pytest.fixture(scope="module")
def base(served, isolated, tmp_path_factory):
    """A project on a loopback server, with a cache of its own."""
    root = tmp_path_factory.mktemp("network")
    with Server(served.root) as server:
        variables = served.variables(server.url) | {"PROVISION_CACHE_DIR": root / "cache"}
        folder = Folder(root / "project", isolated | variables | IMPATIENT)
        folder.provision("create", "--tf", "2.4")
        yield folder, server


def about_to_download(base, kind):
    """The project with `bulky` locked, but neither installed nor cached."""
    folder, server = base
    server.misbehave("bulky")
    server.honours_ranges, server.drops_after = True, None
    folder.provision("add", *ADD[kind], "--no-install")
    cache = folder.env["PROVISION_CACHE_DIR"]
    for path in (*cache.glob("pkgs/bulky*.lock"), *cache.glob("downloads/*.part")):
        path.unlink()
    run([find_uv_bin(), "cache", "clean", "--cache-dir", cache / "uv", "bulky"], check=True)
    server.requests.clear()
    return folder, server


@pytest.fixture(autouse=True)
def without_bulky(request):
    yield
    if "base" in request.fixturenames:
        request.getfixturevalue("base")[0].provision("remove", "bulky")


def installed_payload(folder):
    found = [
        *folder.prefix().glob("bulky.bin"),
        *folder.prefix().glob("lib/*/site-packages/bulky.bin"),
    ]
    return found[0].read_bytes() if found else None


@pytest.mark.parametrize("kind", ["conda", "bz2", "pip"])
def test_a_download_outlasts_a_bad_connection(base, kind):
    folder, server = about_to_download(base, kind)
    server.misbehave("bulky", 503, "reset", 429, "truncate", "stall")
    folder.provision("sync", "--locked", env={"PROVISION_HTTP_RETRIES": 6})

    assert installed_payload(folder) == PAYLOAD
    assert server.asked_for(ARCHIVES[kind])[-1] > len(PAYLOAD) / 2  # it resumed


def test_a_server_that_cannot_resume_still_serves(base):
    folder, server = about_to_download(base, "bz2")
    server.honours_ranges = False
    server.misbehave("bulky", "truncate")
    folder.provision("sync")

    assert installed_payload(folder) == PAYLOAD


@pytest.mark.parametrize("kind", ["bz2", "pip"])
def test_retries_are_bounded_and_the_next_run_finishes(base, kind):
    folder, server = about_to_download(base, kind)
    server.misbehave("bulky", "truncate", *[503] * 50)

    assert folder.error("sync")["code"] == "network"
    assert len(server.asked_for("bulky")) <= 8
    assert folder.python("-c", "import tensorflow").returncode == 0

    server.misbehave("bulky")
    folder.provision("sync")
    assert installed_payload(folder) == PAYLOAD
    assert server.asked_for("bulky")[-1] > 0


@pytest.mark.parametrize("kind", ["conda", "bz2", "pip"])
def test_the_wrong_bytes_are_never_installed(base, kind):
    folder, server = about_to_download(base, kind)
    server.misbehave("bulky", *["corrupt"] * 50)

    assert folder.error("sync")["code"] == "hash-mismatch"
    assert installed_payload(folder) is None

    server.misbehave("bulky")
    folder.provision("sync")
    assert installed_payload(folder) == PAYLOAD


def test_a_wheel_arrives_over_a_link_that_keeps_dropping(base):
    folder, server = about_to_download(base, "pip")
    server.drops_after, server.sent = len(PAYLOAD) // 12, 0
    folder.provision("sync")

    assert installed_payload(folder) == PAYLOAD
    assert server.sent < 1.2 * len(PAYLOAD)

    # It now installs from the cache, which holds it only once.
    folder.provision("delete")
    server.requests.clear()
    folder.provision("sync", "--offline")
    assert (installed_payload(folder), server.requests) == (PAYLOAD, [])
    kept = folder.env["PROVISION_CACHE_DIR"].rglob("bulky*.whl")
    assert sum(path.stat().st_size for path in kept) == 0


@pytest.mark.slow
@pytest.mark.parametrize("announced", [True, False])
def test_a_120_mb_wheel_over_a_link_that_drops_every_10_mb(folder, registry, tmp_path, announced):
    own, payload = registry.copy(tmp_path / "registry"), random.Random(1).randbytes(120_000_000)
    size = build_wheel(own.index, "bulky", "3.0", {"bulky.bin": payload}).stat().st_size
    own.reindex()
    with Server(own.root) as server:
        folder.env |= own.variables(server.url) | {"PROVISION_CACHE_DIR": tmp_path / "cache"}
        folder.provision("create", "--tf", "2.4", "--source", "none")
        server.drops_after, server.sent, server.announces_ranges = 10_000_000, 0, announced
        folder.provision("add", "bulky")

    print(f"sent {server.sent / size:.3f} times its size")
    assert installed_payload(folder) == payload
    # A server that doesn't announce ranges first gets uv's own four tries at the requirements.
    assert server.sent < 1.2 * size + (0 if announced else 40_000_000)


def test_a_small_wheel_that_was_swapped_is_never_installed(base, served):
    folder, _ = about_to_download(base, "pip")
    folder.provision("add", "wants-tensorflow", "--no-install")
    build_wheel(served.index, "wants-tensorflow", "1.0", {"swapped.py": ""}, ["tensorflow>=2"])
    cache = folder.env["PROVISION_CACHE_DIR"] / "uv"
    run([find_uv_bin(), "cache", "clean", "--cache-dir", cache, "wants-tensorflow"], check=True)
    code = folder.error("sync")["code"]
    folder.provision("remove", "wants-tensorflow", "--no-install")

    assert code == "hash-mismatch"


def test_a_login_page_in_a_files_place_is_named(base):
    folder, server = about_to_download(base, "conda")
    server.misbehave("bulky", "login")
    assert folder.error("sync")["code"] == "login-page"

    folder.provision("add", "leaf", "--no-install")
    server.misbehave("leaf-", *["login"] * 9)
    assert folder.error("sync")["code"] == "login-page"
    server.misbehave("leaf-")
    folder.provision("remove", "leaf")


@pytest.mark.parametrize("variable", ["CONDA_CHANNEL_ALIAS", "PIP_INDEX_URL"])
def test_a_network_that_wants_a_login_is_named(folder, served, variable):
    with Server(served.root) as server:
        server.is_portal = True
        env = {variable: served.variables(server.url)[variable]}

        assert folder.error("create", "--tf", "2.4", env=env)["code"] == "login-page"


def test_cleaning_the_cache_waits_for_a_download(base):
    folder, server = about_to_download(base, "conda")
    server.stalling.clear()
    server.misbehave("bulky", "stall")
    with folder.start("sync", env={"PROVISION_HTTP_TIMEOUT": 60}) as syncing:
        assert server.stalling.wait(120)
        with folder.start("cache", "clean") as cleaning:
            said = cleaning.stderr.readline()
            server.resume()

            assert "Waiting" in said
            assert (syncing.wait(120), cleaning.wait(120)) == (0, 0)
    assert installed_payload(folder) == PAYLOAD
    assert not (folder.env["PROVISION_CACHE_DIR"] / "pkgs").exists()


def test_only_the_indexes_of_the_users_uv_settings_count(folder, served, tmp_path):
    (tmp_path / "uv").mkdir()
    (tmp_path / "uv/uv.toml").write_text(
        f'exclude-newer = "2001-01-01"\nresolution = "lowest-direct"\n'
        f'[[index]]\nurl = "{served.index.as_uri()}"\ndefault = true\n'
        f'[pip]\ntarget = "{tmp_path / "elsewhere"}"\n'
    )
    folder.env |= {"XDG_CONFIG_HOME": tmp_path, "UV_LINK_MODE": "symlink"}
    folder.provision("create", "--tf", "2.4", "--with", "bulky", "--with", "leaf")

    assert folder.evaluate("import leaf; print(leaf.__version__)") == "2.0"
    assert not next(folder.prefix().glob("lib/*/site-packages/bulky.bin")).is_symlink()
    assert not (tmp_path / "elsewhere").exists()


def test_an_index_that_must_always_be_logged_in_to_is_never_asked_without(folder, served, tmp_path):
    (tmp_path / "uv").mkdir()
    folder.env |= {"XDG_CONFIG_HOME": tmp_path, "PROVISION_CACHE_DIR": tmp_path / "cache"}
    create = ("create", "--tf", "2.4", "--with", "leaf", "--no-install")

    def configure(url):
        index = f"{url}/{served.index.relative_to(served.root).as_posix()}"
        (tmp_path / "uv/uv.toml").write_text(f'[[index]]\nurl = "{index}"\nauthenticate = "always"')

    with Server(served.root) as server:
        configure(server.url)
        assert "user name and password" in folder.provision(*create, status=1).stderr
        assert not server.asked_for("leaf")
    with Server(served.root, login=f"me:{PASSWORD}") as server:
        configure(server.url.replace("://", f"://me:{PASSWORD}@"))
        folder.provision(*create)
        assert server.asked_for("leaf")
    kept = [*tmp_path.glob("cache/tmp/*.toml"), *folder.path.glob("*.*ml")]
    assert kept and not any(PASSWORD in file.read_text() for file in kept)


def test_a_killed_download_resumes_and_finished_ones_are_kept(folder, served, tmp_path):
    arguments = ("create", "--tf", "2.4", "--with-conda", "bulky==2.0")
    with Server(served.root) as server:
        folder.env |= served.variables(server.url) | {"PROVISION_CACHE_DIR": tmp_path / "cache"}
        server.misbehave("bulky", "stall")
        with folder.start(*arguments) as process:
            assert server.stalling.wait(120)
            wait_until(lambda: any(tmp_path.glob("cache/pkgs/python-3*.lock")), process)
            process.kill()
        folder.provision(*arguments)

    assert server.asked_for("python-3.8") == [0]
    assert server.asked_for("bulky")[-1] > 0
    assert installed_payload(folder) == PAYLOAD


def test_a_large_file_is_checked_and_comes_once(folder, served, tmp_path):
    own = served.copy(tmp_path / "registry")
    path = own.channel / "linux-64/repodata.json"
    repodata = json.loads(path.read_text())
    for record in (repodata["packages"] | repodata["packages.conda"]).values():
        record["size"] = 100_000_000 if record["name"] == "cudnn" else record["size"]
    path.write_text(json.dumps(repodata))
    with Server(own.root) as server:
        folder.env |= own.variables(server.url) | {"PROVISION_CACHE_DIR": tmp_path / "cache"}
        server.misbehave("cudnn", *["corrupt"] * 50)
        assert folder.error("create", "--tf", "2.4")["code"] == "hash-mismatch"
        server.misbehave("cudnn")
        server.requests.clear()
        folder.provision("create", "--tf", "2.4")

    assert server.asked_for("cudnn") == [0]
    assert folder.evaluate("import tensorflow; print(tensorflow.markers['libcudnn.so.8'])") == "1"


@pytest.mark.parametrize("variable", ["CONDA_CHANNEL_ALIAS", "PIP_INDEX_URL"])
def test_without_a_network_nothing_is_left(folder, served, variable):
    with Server(served.root) as server:
        pass  # its port is closed now
    env = {variable: served.variables(server.url)[variable], "PROVISION_HTTP_RETRIES": 0}

    assert folder.error("create", "--tf", "2.4", env=env)["code"] == "network"
    assert list(folder.path.iterdir()) == []


def configured(folder, home, url):
    """Set up as pip's and conda's own manuals say, with a cache of its own."""
    (home / ".config/pip").mkdir(parents=True, exist_ok=True)
    (home / ".config/pip/pip.conf").write_text(f"[global]\nindex-url = {url}/simple\n")
    (home / ".condarc").write_text(f"channel_alias: {url}/conda\n")
    unset = {"CONDA_CHANNEL_ALIAS": None, "PIP_INDEX_URL": None}
    folder.env |= unset | {"HOME": home, "PROVISION_CACHE_DIR": home.with_name("cache")}


@pytest.mark.parametrize("place", ["url", "netrc"])
def test_a_mirrors_password_is_in_no_file_and_no_message(folder, served, isolated, tmp_path, place):
    home = tmp_path / "home"
    with Server(served.root, login=f"me:{PASSWORD}") as server:
        with_login = server.url.replace("://", f"://me:{PASSWORD}@")
        configured(folder, home, with_login if place == "url" else server.url)
        if place == "netrc":
            (home / ".netrc").write_text(f"machine 127.0.0.1 login me password {PASSWORD}\n")
        results = [folder.provision("create", "--tf", "2.4", "--with", "source-only")]
        results.append(folder.provision("add", "no-such-thing", "--verbose", status=1))
        server.login = "me:changed"
        results.append(folder.provision("add", "leaf", "--verbose", "--json", status=1))

    assert '"not-authorised"' in results[-1].stdout
    assert not any(PASSWORD in result.stdout + result.stderr for result in results)
    assert run(["grep", "-rlF", PASSWORD, folder.path, tmp_path / "cache"]).stdout == ""

    # The mirror is gone, and its lock installs from another.
    teammate = Folder(tmp_path / "teammate", isolated)
    for name in ("provision.toml", "tf-2.4.conda-lock.yml"):
        shutil.copy(folder / name, teammate.path)
    teammate.provision("sync", "--locked")
    assert teammate.evaluate("import source_only; print(source_only.built)") == "True"


@pytest.mark.parametrize("option", ["--channel={}", "--with=mine @ git+{}"])
def test_a_password_is_kept_out_of_the_request(folder, option):
    typed = option.format(f"https://me:{PASSWORD}@host.example/x")
    result = folder.provision("create", "--tf", "2.4", typed, "--dry-run", status=2)

    assert "netrc" in result.stderr
    assert PASSWORD not in result.stderr


def test_an_ssh_address_keeps_its_user_name(folder, tmp_path):
    repository = tmp_path / "mine"
    repository.mkdir()
    (repository / "pyproject.toml").write_text('[project]\nname = "mine"\nversion = "1"\n')
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm x"
    run(["sh", "-c", commit], cwd=repository, check=True)
    # In ssh's place, a script that lets only `builder` in and runs the command here.
    ssh = tmp_path / "ssh"
    ssh.write_text('#!/bin/sh\n[ "$1" = builder@localhost ] && exec sh -c "$2"\n')
    ssh.chmod(0o755)
    folder.env |= {"GIT_SSH_COMMAND": ssh, "GIT_SSH_VARIANT": "simple"}
    url = f"git+ssh://builder@localhost{repository}"
    folder.provision("create", "--tf", "2.4", "--with", f"mine @ {url}", "--no-install")

    assert url in (folder / "provision.toml").read_text()
    assert f"url: {url}@" in (folder / "tf-2.4.conda-lock.yml").read_text()


def test_pips_proxy_serves_conda_too(folder, served, tmp_path):
    with Server(served.root) as proxy, Server(tmp_path) as empty:
        configured(folder, tmp_path / "home", empty.url)
        unset = dict.fromkeys(["http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"])
        folder.provision("create", "--tf", "2.4", env={**unset, "PIP_PROXY": proxy.url})

    assert proxy.asked_for("cudnn") and proxy.asked_for("tensorflow")


def test_a_companys_own_certificate_authority(folder, served, tmp_path):
    def openssl(command):
        run(["openssl", *command.split()], cwd=tmp_path, check=True)

    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    openssl(f"{new} -subj /CN=authority -keyout ca.key -out ca.pem")
    openssl(
        f"{new} -subj /CN=mirror -keyout mirror.key -out mirror.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "mirror.pem", tmp_path / "mirror.key")
    with Server(served.root, tls=tls) as server:
        configured(folder, tmp_path / "home", server.url)
        assert folder.error("create", "--tf", "2.4")["code"] == "certificate"
        folder.provision("create", "--tf", "2.4", env={"PIP_CERT": tmp_path / "ca.pem"})

    assert folder.python("-c", "import tensorflow").returncode == 0


@pytest.mark.slow
def test_a_wheel_that_uv_has_lost_comes_again_and_evicts_no_other_version(
    folder, registry, tmp_path
):
    local = registry.copy(tmp_path / "registry")
    for version in ("1", "2"):
        build_wheel(
            local.index, "big", version, {"big.bin": random.Random(version).randbytes(6_000_000)}
        )
    local.reindex()
    with Server(local.root) as server:
        folder.env |= {**local.variables(server.url), "PROVISION_CACHE_DIR": tmp_path / "cache"}
        folder.provision("create", "--tf", "2.4", "--source", "none", "--with", "big==1")
        run(
            [find_uv_bin(), "cache", "clean", "big", "--cache-dir", tmp_path / "cache/uv"],
            check=True,
        )
        for version in ("2", "1"):
            folder.provision("add", f"big=={version}")
        server.requests.clear()
        folder.provision("add", "big==2")

        assert server.asked_for("big-2") == []
