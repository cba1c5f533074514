"""What the user's command needs before it can even start: pytest, say, and the tests' packages."""

import re
from pathlib import Path

from provisioner.catalog.modules import package_of_command
from provisioner.environment.locked import LockedEnvironment
from provisioner.fix.change import Change, explained
from provisioner.importers.discovery import PACKAGE_FILES, is_package
from provisioner.importers.test_requirements import requirements_for_tests
from provisioner.problems import adding
from provisioner.python_env.distributions import installed_in
from provisioner.system.files import read_text
from provisioner.system.prefix import scripts_in
from provisioner.system.shells import find_program


def needs_of_command(command: list[str], locked: LockedEnvironment) -> Change | None:
    word, root = _program_in(command), locked.project.root
    installed = installed_in(locked.site_packages)
    if package := package_of_command(word):
        if package in installed:
            return None
        listed = requirements_for_tests(root) if package == "pytest" else []
        wanted = {package: package} | {each.name: each for each in listed}
        return explained(adding(*(text for name, text in wanted.items() if name not in installed)))
    if _is_the_projects(word, root) and not find_program(word, str(scripts_in(locked.prefix))):
        question = f"{word} is the project's own command. Install the project? "
        return explained(adding("-e ."), f"{question}That runs its build script.")
    return None


def _program_in(command: list[str]) -> str:
    """The first word, or the module that Python is to run."""
    if command[0] in ("python", "python3") and command[1:2] == ["-m"] and command[2:]:
        return command[2]
    return command[0]


def _is_the_projects(word: str, root: Path) -> bool:
    """Whether its package declares a command of that name."""
    if not (re.fullmatch(r"[\w-]+", word) and is_package(root)):
        return False
    declaration = re.compile(rf"""(?<![\w-]){word}["']?\s*=\s*["']?[\w.]+:\w""")
    files = (root / name for name in PACKAGE_FILES if (root / name).is_file())
    return any(declaration.search(read_text(file)) for file in files)
