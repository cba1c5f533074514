"""Which distribution provides a module."""

import sys
from fnmatch import fnmatchcase
from functools import cache

from provisioner.catalog.data import load
from provisioner.catalog.names import canonical


def distributions_of(module: str) -> list[str]:
    """Return the distributions that provide a dotted module name, the usual one first.

    Their names are normalised, and the module's case is ignored. The list is empty if the table
    doesn't know the module.
    """
    renamed = load("modules")["renamed"]
    parts = module.lower().split(".")
    # The table's names have up to three parts, and the longest that matches counts.
    for length in (3, 2, 1):
        name = ".".join(parts[:length])
        if name in renamed:
            return list(renamed[name].split())
    return [canonical(parts[0])] if module_is(parts[0], "same") else []


def package_of_command(word: str) -> str:
    """Return the package of a command that starts a user's code, such as `pytest`, or ""."""
    return str(load("modules")["commands"].get(word, ""))


def pytest_plugin_with(word: str) -> str:
    """Return the pytest plugin with this name, or with this option, setting or fixture, or ""."""
    for plugin, brought in load("modules")["pytest-plugins"].items():
        if any(fnmatchcase(word, pattern) for pattern in (plugin, *brought.split())):
            return str(plugin)
    return ""


def rivals_of(distribution: str) -> list[str]:
    """Return the other distributions that provide the same module as this one.

    `distribution` is a normalised name, such as `opencv-python`.
    """
    rivals = []
    for names in load("modules")["renamed"].values():
        providers = names.split()
        if distribution in providers:
            rivals += [name for name in providers if name != distribution]
    return rivals


def known_modules() -> set[str]:
    """Return the modules whose distribution is known, and those that every environment has.

    Their names are in lower case, so `PIL` is there as `pil`.
    """
    return {*_listed("same"), *_listed("present"), *load("modules")["renamed"]}


def brings_tensorflow(module: str) -> bool:
    """Whether importing this dotted name imports TensorFlow."""
    name = module.lower()
    top = name.partition(".")[0]
    patterns = _listed("with-tensorflow")
    return any(fnmatchcase(name, pattern) or fnmatchcase(top, pattern) for pattern in patterns)


def needs_no_install(module: str) -> bool:
    """Whether a dotted name is in the standard library, or in something that every environment has.

    That covers pip, setuptools and TensorFlow itself. Python 2's modules, such as `Queue` and
    `Tkinter`, count too.
    """
    top = module.partition(".")[0]
    is_listed = any(module_is(top, kind) for kind in ("present", "standard", "python-2"))
    is_standard = top in sys.stdlib_module_names or top.lower() in sys.stdlib_module_names
    return is_listed or is_standard or top.startswith("__")


def module_is(module: str, kind: str) -> bool:
    """Whether a top-level module is in the list `kind` of modules.toml, such as `frameworks`."""
    return module.lower() in _listed(kind)


@cache
def _listed(kind: str) -> frozenset[str]:
    """Return the names in the list `kind` of modules.toml."""
    return frozenset(load("modules")[kind].split())
