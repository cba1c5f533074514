import shutil

import pytest

from tests.support.wine import Wine
from tests.support.work import work_folder
from tests.support.wsl import WslMachine
from tests.windows.folder import WindowsFolder
from tests.windows.registry import windows_registry

# Without %, which Wine's cmd, unlike Microsoft's, expands again in a variable's value.
AWKWARD = "José 田中's (x86) & co ^ hi! [1]"


@pytest.fixture(scope="session")
def wine():
    with Wine() as started:
        yield started


@pytest.fixture(scope="session")
def both_registry():
    return windows_registry()


@pytest.fixture(scope="session")
def windows_variables(wine, both_registry):
    """A user who has only the local registry, and whose cache is under an accented name."""
    cache = wine.folder("José 田中") / "cache"
    yield {**both_registry.variables(wine.url(both_registry.root)), "PROVISION_CACHE_DIR": cache}
    shutil.rmtree(cache.parents[1])


@pytest.fixture
def empty(wine, windows_variables):
    path = wine.folder()
    yield WindowsFolder(wine, path, windows_variables)
    shutil.rmtree(path.parent)


@pytest.fixture(scope="session")
def awkward(wine, windows_variables):
    """tf-2.4 from wheels, for the tests that change nothing. `created` is what `create` said."""
    folder = WindowsFolder(wine, wine.folder(AWKWARD), windows_variables)
    extras = ("--with", "leaf", "--with", "source-only", "--with-conda", "sets-variable")
    folder.created = folder.provision("create", "--tf", "2.4", "--source", "pip", *extras)
    yield folder
    shutil.rmtree(folder.path.parent)


@pytest.fixture
def machine(wine):
    """A Windows with the stand-in for WSL2 turned on, and no distribution."""
    with WslMachine(wine) as started:
        yield started


@pytest.fixture(scope="session")
def real_windows_variables(real_variables):
    """For the real registries. Windows' uv can't read a source build that Linux's uv has cached."""
    variables = {name: value for name, value in real_variables.items() if value}
    return variables | {"PROVISION_CACHE_DIR": work_folder() / "windows-cache"}


@pytest.fixture(scope="session")
def real_windows_cache(real_windows_variables):
    """For the real registries, from which the Linux copy of the tool takes its parts."""
    return {"PROVISION_CACHE_DIR": real_windows_variables["PROVISION_CACHE_DIR"], "PYTHONUTF8": "1"}
