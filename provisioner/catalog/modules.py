"""Which distribution provides a module."""

import sys
from fnmatch import fnmatchcase
from functools import cache

from provisioner.catalog.data import load
from provisioner.catalog.names import canonical


def distributions_of(module: str) -> list[str]:
    """For a dotted name, the usual one first; none if the table doesn't know it."""
    parts = module.lower().split(".")
    for name in (".".join(parts[:end]) for end in (3, 2, 1)):
        if name in load("modules")["renamed"]:
            return list(load("modules")["renamed"][name].split())
    return [canonical(parts[0])] if module_is(parts[0], "same") else []


def package_of_command(word: str) -> str:
    return str(load("modules")["commands"].get(word, ""))


def pytest_plugin_with(word: str) -> str:
    """The plugin that has this name, or that brings this option, setting or fixture."""
    for plugin, brought in load("modules")["pytest-plugins"].items():
        if any(fnmatchcase(word, pattern) for pattern in (plugin, *brought.split())):
            return str(plugin)
    return ""


def rivals_of(distribution: str) -> list[str]:
    """The others that provide the same module."""
    rows = (names.split() for names in load("modules")["renamed"].values())
    return [name for row in rows if distribution in row for name in row if name != distribution]


def known_modules() -> set[str]:
    return {*_listed("same"), *_listed("present"), *load("modules")["renamed"]}


def brings_tensorflow(module: str) -> bool:
    """Whether importing this dotted name imports TensorFlow."""
    name = module.lower()
    tops = (name, name.partition(".")[0])
    return any(fnmatchcase(top, pattern) for pattern in _listed("with-tensorflow") for top in tops)


def comes_with_python(module: str) -> bool:
    """Or with every environment. Python 2's `Queue` and `Tkinter` count too."""
    top = module.partition(".")[0]
    listed = any(module_is(top, kind) for kind in ("present", "standard", "python-2"))
    return listed or top.startswith("__") or bool({top, top.lower()} & sys.stdlib_module_names)


def module_is(module: str, kind: str) -> bool:
    return module.lower() in _listed(kind)


@cache
def _listed(kind: str) -> frozenset[str]:
    return frozenset(load("modules")[kind].split())
