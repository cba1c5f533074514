"""What the user's command needs before it can even start: pytest, say, and the tests' packages."""

import re
from pathlib import Path

from provisioner.catalog.modules import package_of_command
from provisioner.environment.locked import LockedEnvironment
from provisioner.fix.change import Change, explained
from provisioner.importers.list_files import PACKAGE_FILES, is_package
from provisioner.importers.requirements_for_tests import requirements_for_tests
from provisioner.problems import adding
from provisioner.python_env.distributions import installed_in
from provisioner.system.files import read_text
from provisioner.system.prefix import scripts_in
from provisioner.system.shells import find_program

_COMMAND_NAME = re.compile(r"[\w-]+")


def needs_of_command(command: list[str], locked: LockedEnvironment) -> Change | None:
    """Return the change that installs the program which `command` starts, if that is missing.

    It comes from a well-known package, or from the project itself, and then the change has a
    question. Otherwise this returns None. With a missing pytest come the packages that the project
    lists for its tests.
    """
    program = _program_in(command)
    root = locked.project.root
    installed = installed_in(locked.site_packages)

    if package := package_of_command(program):
        if package in installed:
            return None
        wanted = {package: package}  # each requirement, by its package's name
        if package == "pytest":
            wanted |= {each.name: each for each in requirements_for_tests(root)}
        missing = [requirement for name, requirement in wanted.items() if name not in installed]
        return explained(adding(*missing))

    if not _is_declared_by_project(program, root):
        return None
    if find_program(program, str(scripts_in(locked.prefix))):
        return None
    question = (
        f"{program} is the project's own command. Install the project? That runs its build script."
    )
    return explained(adding("-e ."), question)


def _program_in(command: list[str]) -> str:
    """Return the command's first word, or the module in `python -m MODULE`."""
    if len(command) > 2 and command[0] in ("python", "python3") and command[1] == "-m":
        return command[2]
    return command[0]


def _is_declared_by_project(program: str, root: Path) -> bool:
    """Whether the project in `root` is a package that declares a command of that name."""
    if not (_COMMAND_NAME.fullmatch(program) and is_package(root)):
        return False
    # An entry point, `name = module:function`, with or without quotes.
    declaration = re.compile(rf"""(?<![\w-]){program}["']?\s*=\s*["']?[\w.]+:\w""")
    files = (root / name for name in PACKAGE_FILES if (root / name).is_file())
    return any(declaration.search(read_text(file)) for file in files)
