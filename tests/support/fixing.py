"""A project for `fix`, on small real packages whose names and habits change between versions."""

import json
import re

import pytest

from tests.support.cli import COMMAND, Folder, run
from tests.support.packages import build_conda_package, build_sdist, build_wheel
from tests.support.printed import check_fixes
from tests.support.registry import copy_real_wheels

PLOTS = """
class Figure:
    {method}
def draw(points{keyword}):
    return points
def style(name):
    if name not in {styles}:
        raise ValueError("unknown style " + repr(name))
def size():
    return [0] * {sides}
{function}
"""
OPTIONAL = """
def table():
    try:
        import prints_tables
    except ImportError:
        raise ImportError("Missing optional dependency 'prints-tables'.") from None
"""
CONDITIONAL = """
try:
    import yaml
    def describe(): pass
except ImportError:
    pass
"""


def plots(series):
    """old() and Figure.size() end with 3, `colour` with 5, and new() is in 7 and 8 alone."""
    return PLOTS.format(
        method="def size(self): pass" if series <= 3 else "def bbox(self): pass",
        keyword=", colour=None" if series <= 5 else ", color=None",
        sides=2 if series < 9 else 3,
        styles=["paper"] if series <= 4 else ["print"],
        function="def old(): pass" if series <= 3 else "def new(): pass" * (series in (7, 8)),
    )


# Nothing in its error names the package, or says that a version is at fault.
TABLES = """
import warnings
def mean(rows):
    if {series} >= 3 and any(isinstance(row, str) for row in rows):
        raise ValueError("can't reduce")
    return 1
def fit(rate=0, **others):
    if {series} >= 4 and "lr" in others:
        warnings.warn("`lr` is no longer supported, and is ignored")
    if "colours" in others:
        warnings.warn("`colours` has no effect without `hue`")
"""
NEEDS_THE_FULL_BUILD = """
import importlib.metadata, tensorflow
if "tensorflow-cpu" in [each.metadata["Name"] for each in importlib.metadata.distributions()]:
    raise OSError("_words.so: undefined symbol: _ZN6tflite4shim")
"""
LEARNS = "import tensorflow as tf\nassert tf.__version__ != '2.4.4'\n"


@pytest.fixture(scope="session")
def fix_variables(registry, isolated, tmp_path_factory):
    local = registry.copy(tmp_path_factory.mktemp("fix") / "registry")

    def wheel(name, version, code, module="", **options):
        files = {f"{module or name.replace('-', '_')}/__init__.py": code}
        build_wheel(local.index, name, version, files, **options)

    for series in range(1, 10):
        for patch in (0, 1):
            wheel("plots", f"{series}.0.{patch}", plots(series))
    wheel("charts", "1.0", "from plots import old\n", requires=["plots"])
    wheel("frames", "1.0", OPTIONAL, requires=["prints-tables; extra == 'all'"])
    wheel("pictures", "1.0", CONDITIONAL)
    wheel("prints-tables", "1.0", "")
    wheel("pyyaml", "6.0", "def safe_load(text): pass\n", "yaml")
    wheel("stranger", "1.0", "def greet(): pass\n")
    build_wheel(local.index, "parts", "1.0", {"parts/__init__.py": "", "parts/inner.py": "x = 1"})
    wheel("hollow", "1.0", "", "other_module")
    wheel("helpers", "1.0", "")
    wheel("nunpy", "1.0", "")
    wheel("fragile", "1.0", "")
    wheel("fragile", "2.0", "import ctypes\nctypes.string_at(0)\n")
    build_sdist(local.index, "aged", "1.0", {"aged.py": "gone = 1\n"})
    wheel("aged", "2.0", "")
    build_sdist(local.index, "rotten", "1.0", {"setup.py": "raise SystemExit('too old')\n"})
    wheel("rotten", "2.0", "")
    wheel("legacy", "1.0", "gone = 1\n", tag="cp37-none-any")
    wheel("legacy", "2.0", "")
    wheel("bygone", "1.0", "", tag="cp37-none-any")
    for series in range(1, 6):
        wheel("tables", f"{series}.0", TABLES.format(series=series))
        wheel("engine", f"{series}.0", f"size = {series}\n")
    wheel("report", "1.0", "import engine\nrows = [0] * engine.size\n", requires=["engine"])
    wheel("tool", "1.0", "", requires=["stranger; extra == 'dev'"])
    build_conda_package(local.channel, "ffmpeg", "1.0", {"bin/ffmpeg": "#!/bin/sh\n"})
    wheel("tensorflow", "1.13.2", "__version__ = '1.13.2'\n")
    for series in range(1, 5):
        later = "tensorflow.later" if series > 2 else ""
        wheel("tensorflow-extras", f"{series}.0", f"import tensorflow\n{later}\n")
    wheel("tensorflow-words", "1.0", NEEDS_THE_FULL_BUILD)
    wheel("keras-reserved", "0.0.1", "")
    wheel("keras-reserved", "1.0", "import tensorflow\ntensorflow.later\n")
    wheel("keras-hopeless", "1.0", "raise RuntimeError('no backend')\n")
    copy_real_wheels(local.index, "pytest\npytest-timeout\nflask", "x86_64-manylinux_2_17")
    local.reindex()
    for page in local.index.glob("*/index.html"):
        page.write_text(re.sub(r'<a href="(engine-(\d))?', _dated, page.read_text()))
    return isolated | local.variables()


def _dated(link):
    year = 2019 + int(link[2] or 0)
    return f'<a data-upload-time="{year}-01-01T00:00:00Z" href="{link[1] or ""}'


class FixProject(Folder):
    def create(self, *packages):
        options = (word for package in packages for word in ("--with", package))
        self.provision("create", "--tf", "2.4", "--source", "none", *options)

    def fix(self, code, *options, command=("python", "main.py"), under=(), **more):
        """Run `fix` on the code. `under` is a program that starts it, with its options."""
        (self / "main.py").write_text(code)
        command = [*under, *COMMAND, "fix", "--json", *options, *command]
        self.last = run(command, cwd=self.path, env=self.env, **more)
        check_fixes(self.last.stdout)
        answer = json.loads(self.last.stdout)
        assert "error" not in answer, self.last.stderr
        assert self.last.returncode == (answer["outcome"] != "runs")
        return answer

    def cures(self, code, *options, **more):
        answer = self.fix(code, *options, **more)
        assert answer["outcome"] == "runs", self.last.stderr
        return [each["change"] for each in answer["changes"]]

    @property
    def files(self):
        return {p.name: p.read_bytes() for p in self.path.glob("*.*ml")}


@pytest.fixture
def fixing(tmp_path, fix_variables):
    """An empty folder."""
    return FixProject(tmp_path / "project", fix_variables)


@pytest.fixture(scope="session")
def unchanging(tmp_path_factory, fix_variables):
    """A project for the tests in which nothing may be kept."""
    project = FixProject(tmp_path_factory.mktemp("fix") / "José's work", fix_variables)
    project.create("plots", "tables==5.0")
    files = project.files
    yield project
    assert project.files == files
