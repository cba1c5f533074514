"""An environment's pip.conf, which both we and the user write to."""

import venv
from configparser import RawConfigParser

import pytest

from provisioner.catalog.releases import releases
from provisioner.cli.render.output import reporter
from provisioner.doctor.environment import inspect
from provisioner.install.setup.pip_constraints import (
    constraints_path,
    pip_settings_path,
    write_pip_constraints,
)
from provisioner.repair.applying import apply, undo
from provisioner.repair.journal import Journal
from provisioner.repair.plan import RepairPlan

THEIR_SETTINGS = [
    "[global]\ntimeout = 7",
    "[install]",
    "# mine\n[install]\nno-compile = true\n\n[list]\nformat = json\n",
    "[install]\n  # indented\n  no-compile = true\n",
    "[install]\r\nconstraint = mine.txt\r\n",
    "[install]\nconstraint:\n    a.txt\n    b.txt\nno-compile = true\n",
    "[global]\nconstraint = mine.txt\n",
    "[global]\nconstraint = unused.txt\n[install]\nconstraint = mine.txt\n",
    "[install]\nno-compile = true\n[download]\nconstraint = other.txt\n",
    "# [install]\n# constraint = old.txt\n",
]


def read_as_pip_does(prefix):
    """Return the constraints that `pip install` would use, and its other options."""
    parser = RawConfigParser()
    parser.read(pip_settings_path(prefix))
    options = {}
    for section in filter(parser.has_section, ("global", "install")):
        options.update(parser.items(section))
    return set(options.pop("constraint", "").split()), options


@pytest.mark.parametrize("text", THEIR_SETTINGS)
def test_our_constraints_join_the_users_settings(tmp_path, text):
    config = pip_settings_path(tmp_path)
    config.write_bytes(text.encode())
    theirs, options = read_as_pip_does(tmp_path)

    write_pip_constraints(tmp_path, {}, [], [])
    assert read_as_pip_does(tmp_path) == ({*theirs, constraints_path(tmp_path).as_uri()}, options)

    once = config.read_text()
    write_pip_constraints(tmp_path, {}, [], [])
    assert config.read_text() == once


def test_settings_that_were_private_stay_so(tmp_path):
    config = pip_settings_path(tmp_path)
    config.touch(mode=0o600)
    before = config.stat().st_mode
    write_pip_constraints(tmp_path, {}, [], [])
    assert config.stat().st_mode == before


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVISION_CACHE_DIR", str(tmp_path / "cache"))
    venv.create(tmp_path / "env", symlinks=True)
    return inspect(tmp_path / "env/bin/python")


def repair(environment):
    apply(RepairPlan(environment, releases()["2.10"], install={}, remove=[], supply=None), reporter)


def take_back(environment):
    undo(environment, Journal.latest(environment.prefix))


def set_as_pip_does(prefix, section, option, value):
    """Do what `pip config --site set` does, which writes the whole file anew."""
    parser = RawConfigParser()
    parser.read(pip_settings_path(prefix))
    parser.read_dict({section: {option: value}})
    with pip_settings_path(prefix).open("w") as file:
        parser.write(file)


@pytest.mark.parametrize("text", [None, *THEIR_SETTINGS])
def test_undo_keeps_what_the_user_has_set_since(environment, text):
    prefix = environment.prefix
    if text:
        pip_settings_path(prefix).write_bytes(text.encode())
    theirs, options = read_as_pip_does(prefix)

    repair(environment)
    set_as_pip_does(prefix, "global", "retries", "9")
    take_back(environment)

    assert read_as_pip_does(prefix) == (theirs, options | {"retries": "9"})
    assert not (prefix / "share").exists()


@pytest.mark.parametrize("text", [None, "[global]\r\ntimeout = 7"])
def test_undo_restores_settings_that_the_user_left_alone(environment, text):
    config = pip_settings_path(environment.prefix)
    if text:
        config.write_bytes(text.encode())
    repair(environment)
    take_back(environment)
    assert (config.read_bytes().decode() if config.exists() else None) == text


def test_the_constraints_stay_until_the_first_repair_is_undone(environment):
    prefix = environment.prefix
    repair(environment)
    repair(environment)
    set_as_pip_does(prefix, "install", "retries", "9")

    take_back(environment)
    assert read_as_pip_does(prefix) == ({constraints_path(prefix).as_uri()}, {"retries": "9"})
    take_back(environment)
    assert read_as_pip_does(prefix) == (set(), {"retries": "9"})


@pytest.fixture
def included(tmp_path, monkeypatch):
    """A function that gives the files which our constraints include, under the user's settings."""

    def write(*settings):
        files = [tmp_path / f"{number}.conf" for number in range(len(settings))]
        for file, text in zip(files, settings, strict=True):
            file.write_text(text)
        monkeypatch.setattr("provisioner.engines.settings._pip_files", lambda: files)
        write_pip_constraints(tmp_path, {}, [], [])
        lines = constraints_path(tmp_path).read_text().splitlines()
        return [line.removeprefix("-c ") for line in lines if line.startswith("-c ")]

    return write


def test_the_constraints_that_pip_would_use_without_us_are_included(included, tmp_path):
    system = "[install]\nconstraint = https://a.example/c.txt\n  https://b.example/c.txt\n"
    user = "[global]\nconstraint = https://unused.example/c.txt\n"
    for _ in range(2):
        assert included(system, user) == ["https://a.example/c.txt", "https://b.example/c.txt"]

    pip_settings_path(tmp_path).write_text("[install]\nconstraint = mine.txt\n")
    assert included(system, user) == []


def test_constraints_with_a_password_or_without_a_file_are_left_out(included, tmp_path):
    assert included("[global]\nconstraint = https://me:hunter2@a.example/c.txt /gone.txt") == []
    assert "hunter2" not in constraints_path(tmp_path).read_text()
