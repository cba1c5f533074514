"""Paths, variables and fixes on their way between Windows and WSL2."""

import json
import shlex
from pathlib import PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner.cli.invocation import Invocation
from provisioner.system import wsl
from provisioner.system.quoting import quoted
from provisioner.wsl.paths import Unreachable, linux_path, linux_word, may_be_a_path
from provisioner.wsl.variables import through_a_tunnel, users_variables

PROPERTY = settings(max_examples=200, derandomize=True, deadline=None)
NAMES = st.text(st.characters(codec="utf-8", exclude_characters='\\/:<>"|\r\n\0'), min_size=1)


def translated(word):
    return linux_word(word, {"data", "my data", "a=b"}.__contains__)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (r"C:\Users\José 田中\a.py", "/mnt/c/Users/José 田中/a.py"),
        ("d:/x//y/", "/mnt/d/x/y/"),
        (r"\\?\C:\long", "/mnt/c/long"),
        (r"\\wsl.localhost\provision\opt\x", "/opt/x"),
        (r"\\wsl$\Provision", "/"),
        (r"--data=C:\x y", "--data=/mnt/c/x y"),
        (r"model.path=..\m", "model.path=../m"),
        (r"-oC:\x", "-o/mnt/c/x"),
        (r"-e .\lib[gpu]", "-e ./lib[gpu]"),
        (r"my data\new", "my data/new"),
        (r"data\*.csv", "data/*.csv"),
        (r"C:\data\*.csv", "/mnt/c/data/*.csv"),
        (r"runs\1\model.h5", "runs/1/model.h5"),
        ("lib @ file:///C:/a%20b/lib.whl", "lib @ file:///mnt/c/a%20b/lib.whl"),
    ],
)
def test_a_path_gets_linuxs_spelling(typed, meant):
    assert translated(typed) == meant and not may_be_a_path(meant)


@pytest.mark.parametrize(
    "text",
    [
        r"print('a\nb')",
        r"print(open('C:\x').read())",
        r"\d+\.\d+",
        r"\\d+",
        r"^\w+\.py$",
        r"\t",
        r"\frac{a}{b}",
        "C:",
        "a:b/c",
        "https://host/a",
        "pandas>=1; os_name == 'nt'",
        "C:\\a\nb",
        "",
    ],
)
def test_other_text_stays(text):
    assert translated(text) == text and not may_be_a_path(text)


def test_what_could_be_either_stays_and_is_noticed():
    assert translated(r"runs\new") == r"runs\new" and may_be_a_path(r"--out=runs\new")


@pytest.mark.parametrize("path", [r"\\server\share\a", r"\\wsl.localhost\Ubuntu\home\ann"])
def test_a_place_out_of_reach_is_refused(path):
    with pytest.raises(Unreachable):
        translated(f"--in={path}")


@PROPERTY
@given(st.sampled_from("CDZ"), st.lists(NAMES, max_size=4))
def test_a_path_comes_back_as_it_went(drive, names):
    path = f"{drive}:\\" + "\\".join(names)
    assert wsl.windows_path(translated(path)) == path == wsl.windows_path(linux_path(path))


@PROPERTY
@given(st.text(st.characters(exclude_characters="\\:")))
def test_text_with_no_backslash_or_colon_never_changes(text):
    assert translated(text) == text


def test_the_users_variables_cross_and_windows_own_dont():
    windows = {"Path": r"C:\bin", "ProgramFiles": r"C:\Program Files", "OS": "Windows_NT"}
    windows |= {"GRAPHVIZ": r"C:\Program Files\dot", "CUDA_PATH_V11_2": r"D:\cuda", "=C:": "C:\\"}
    windows |= {"JPY_PARENT_PID": "4", "PROVISION_CACHE_DIR": r"D:\c", "CONDA_PREFIX": r"C:\m"}
    own = {"CUDA_VISIBLE_DEVICES": "0,1", "api_key": "a\\b;c", "SHARE": r"\\server\share\x"}
    paths = {"KERAS_HOME": r"D:\k", "PYTHONPATH": r"src\a;C:\b"}

    assert users_variables(windows | own | paths) == own | {
        "KERAS_HOME": "/mnt/d/k",
        "PYTHONPATH": "src/a:/mnt/c/b",
    }


def test_only_addresses_on_localhost_go_through_the_tunnel():
    variables = {
        "http_proxy": "localhost:3128",
        "https_proxy": "http://ann:pw@LOCALHOST:3128",
        "no_proxy": "localhost:99",
        "index": '["http://127.0.0.1:81/simple", "http://notlocalhost:81"]',
    }
    assert through_a_tunnel(variables, lambda targets: [40000 + port for _, port in targets]) == {
        "http_proxy": "localhost:43128",
        "https_proxy": "http://ann:pw@LOCALHOST:43128",
        "no_proxy": "localhost:99",
        "index": '["http://127.0.0.1:40081/simple", "http://notlocalhost:81"]',
    }


@pytest.mark.parametrize(
    ("address", "in_linux"),
    [
        ("http://localhost/simple", "http://localhost:40080/simple"),
        ('["HTTPS://ann:pw@[::1]"]', '["HTTPS://ann:pw@[::1]:40443"]'),
        ("http://[::1]:81", "http://127.0.0.1:40081"),
        ('{"trusted": "localhost:81 localhost"}', '{"trusted": "localhost:40081 localhost"}'),
        ("localhost", "localhost:40080"),
        ("http://localhost.test/simple", None),
        ("http://127.0.0.10/simple", None),
        ("http://localhost:pw@mirror.test", None),
        ("file://localhost/simple", None),
    ],
)
def test_an_address_with_no_port_has_that_of_its_scheme(address, in_linux):
    passed = through_a_tunnel({"a": address}, lambda targets: [40000 + port for _, port in targets])
    assert passed == {"a": in_linux or address}


@pytest.fixture
def called_from(monkeypatch):
    def forget():
        wsl.caller.cache_clear()
        wsl._paths_in_text.cache_clear()

    def call(shell):
        caller = wsl.Caller("/mnt/c/My work/app", "", {}, shell, "", [])
        monkeypatch.setenv(wsl.CALLER_VARIABLE, json.dumps(caller._asdict()))
        forget()

    yield call
    forget()


def test_messages_speak_windows_paths(called_from):
    called_from("cmd")
    said = "See /mnt/c/My work/a/b.py, /opt/provision/e and/or file:///mnt/c/x, not /usr/lib/x."
    assert wsl.text_for_the_user(said) == (
        r"See C:\My work\a\b.py, \\wsl.localhost\provision\opt\provision\e and/or "
        "file:///mnt/c/x, not /usr/lib/x."
    )


def test_commands_are_quoted_for_the_callers_shell(called_from):
    path = "/mnt/d/a $b/c.py"
    for shell, spelt in (("cmd", r'"D:\a $b\c.py"'), ("pwsh", r"'D:\a $b\c.py'")):
        called_from(shell)
        assert quoted(path) == spelt
    called_from("bash")
    assert PureWindowsPath(*shlex.split(quoted(path))).parts == ("D:\\", "a $b", "c.py")


@pytest.mark.parametrize("words", ["-n a", "-na", "--name a", "--name=b --name=a"])
def test_the_name_is_read_as_the_parser_reads_it(words):
    typed = Invocation.of(f"run --no-sync {words} python -n x --wsl".split())
    assert typed.value("--name", "-n") == "a" and not typed.has("--wsl")
