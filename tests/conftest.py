import os

import pytest

from tests.support.cli import Folder
from tests.support.registry import registry as build_registry
from tests.support.room import make_room
from tests.support.standins import build_driver
from tests.support.work import work_folder

pytest_plugins = [
    "tests.support.diagnosis_fixtures",
    "tests.support.fixing",
    "tests.support.selection",
]


def pytest_runtest_setup(item):
    # The core and a draw are short, and count on what is cached.
    is_short_run = item.config.option.core or item.config.option.draw
    if not is_short_run and any(map(item.get_closest_marker, ("real", "wine", "slow"))):
        make_room()


@pytest.fixture(scope="session")
def registry():
    return build_registry()


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """A folder with the stand-in driver, for LD_LIBRARY_PATH."""
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def isolated(registry, tmp_path_factory):
    """The variables of a user who has only the local registry, and a cache that tests share."""
    inherited = [name for name in os.environ if name.startswith(("PIP_", "UV_", "CONDA", "XDG_"))]
    return {
        **dict.fromkeys([*inherited, "PROVISION_ENVS_DIR", "PYTHONPATH", "VIRTUAL_ENV"]),
        **registry.variables(),
        "HOME": tmp_path_factory.mktemp("home"),
        "XDG_CONFIG_DIRS": tmp_path_factory.mktemp("system"),
        "PROVISION_CACHE_DIR": tmp_path_factory.mktemp("cache"),
    }


@pytest.fixture
def folder(tmp_path, isolated):
    """An empty project folder."""
    return Folder(tmp_path / "project", isolated)


@pytest.fixture
def project(folder):
    """A project with tf-2.4 installed, from conda."""
    folder.provision("create", "--tf", "2.4")
    return folder


@pytest.fixture(scope="session")
def shared_project(tmp_path_factory, isolated):
    """The same in an awkward folder, for the tests that change nothing."""
    folder = Folder(tmp_path_factory.mktemp("shared") / "José's work & $(id) 100%", isolated)
    folder.provision("create", "--tf", "2.4", "--with", "leaf", "--with-conda", "sets-variable")
    return folder


@pytest.fixture(scope="session")
def real_variables():
    """For the real registries. The cache is kept, since filling it takes minutes."""
    return {
        "PROVISION_CACHE_DIR": work_folder() / "cache",
        "PROVISION_ENVS_DIR": None,
        "PROVISION_COMPILE_BYTECODE": "0",  # it would take a core from the next test
    }
