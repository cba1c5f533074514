"""A project's own CUDA code, and the lines of its build scripts that suit only their author."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from provisioner.catalog.compilers import has_compiler, oldest_capability
from provisioner.errors import ProvisionError
from provisioner.importers.code.reading import ProjectCode
from provisioner.importers.code.source_tree import SourceTree, script_language
from provisioner.importers.listing import Listing
from provisioner.planning.compiler import NVCC
from provisioner.problems import Fix, Manual, Problem
from provisioner.project.request import Request
from provisioner.reporting import plural, some_of
from provisioner.system.files import read_text

MAX_SCRIPTS = 2_000
MAX_SCRIPT_BYTES = 200_000
MAX_LINE = 2_000
MAX_STEPS = 12
_COMPILES = re.compile(r"nvcc|g\+\+|-gencode|find_package\( *cuda", re.IGNORECASE)
_START = r"(?:(?<=-[IL])|(?<![\w./})]))"
_END = r"(?![\w.-])"
_TOOLKIT = rf"{_START}/(?:usr/local|opt)/cuda(?:-\d+(?:\.\d+)?)?{_END}"
_TENSORFLOW = rf"{_START}/[\w./-]{{0,200}}/(?:site|dist)-packages/tensorflow(?:_core)?{_END}"
_FOLDER = re.compile(f"(?P<toolkit>{_TOOLKIT})|{_TENSORFLOW}")
_CAPABILITY = re.compile(r"\b(sm|compute)_(\d\d)\b")
# A folder that counts only where the variable is unset, as in `${CUDA_HOME:-/usr/local/cuda}`.
_FALLBACK = re.compile(r"""CUDA_(HOME|PATH)(\s*\?=|:?-|['"]\s*(,|\)\s*or\b))""")
_PYTHON_PATH = re.compile(r"""(?<![\w'"])(['"])[^\s'"]*\$CUDA_HOME[^\s'"]*\1""")


def wants_compiler(code: ProjectCode, listing: Listing, typed: Request) -> bool:
    """Whether to lock one. If so, the report says why, and which lines are in its way."""
    sources = code.tree.cuda if listing.source.is_dir() else []
    if not (typed.compiler or (sources and any(map(has_compiler, typed.platforms)))):
        return False
    if not typed.compiler:
        names = some_of([source.name for source in sources], 3)
        listing.report.because("Compiler", f"for {names}; --without {NVCC} leaves it out")
    listing.report.warnings += script_problems(code.tree, code.root)
    return True


def script_problems(tree: SourceTree, root: Path) -> list[Problem]:
    scripts = sorted(tree.scripts, key=lambda file: file.suffix == ".py")  # few of those build
    steps = [step for file in scripts[:MAX_SCRIPTS] for step in _steps(file, root)]
    if not steps:
        return []
    message = "The build scripts name a folder of their author's, or a GPU too old for nvcc."
    shown = list(steps[:MAX_STEPS])
    if len(steps) > MAX_STEPS:
        shown.append(f"The same in {plural(len(steps) - MAX_STEPS, 'more line')}")
    fix = Fix("Change these lines", Manual(tuple(shown)))
    return [Problem("build-script-outdated", message, (fix,))]


def _steps(file: Path, root: Path) -> Iterator[str]:
    text = ""
    with suppress(OSError, ProvisionError):
        text = read_text(file) if file.stat().st_size <= MAX_SCRIPT_BYTES else ""
    if not _COMPILES.search(text):
        return
    for number, line in enumerate(text.split("\n"), 1):
        if (new := corrected(line, script_language(file.name))) != line:
            lacks_os = "os.path.expandvars" in new and not re.search(r"(?m)^import .*\bos\b", text)
            place = f"{file.relative_to(root).as_posix()}:{number}"
            aside = " (and import os)" if lacks_os else ""
            yield f"{place}{aside}: {new.strip()}"


def corrected(line: str, language: str) -> str:
    """The line as it works with our compiler, whose folder CUDA_HOME names."""
    if line.lstrip().startswith("#") or len(line) > MAX_LINE or not line.expandtabs().isprintable():
        return line
    oldest = oldest_capability()
    line = _CAPABILITY.sub(lambda found: f"{found[1]}_{max(int(found[2]), oldest)}", line)
    if _FALLBACK.search(line) or not _FOLDER.search(line):
        return line
    if language == "make" and re.match(r"\s*(export\s+)?CUDA_HOME\s*:?=", line):
        return re.sub(":?=", "?=", line, count=1)  # make refuses a variable that names itself

    def in_its_place(found: re.Match[str]) -> str:
        variable = _variable(language, line[: found.start()])
        return variable if found["toolkit"] else f"{variable}/tensorflow"

    changed = _FOLDER.sub(in_its_place, line)
    if language == "python":  # a string with spaces is a command, and its shell expands it
        return _PYTHON_PATH.sub(r"os.path.expandvars(\g<0>)", changed)
    return changed


def _variable(language: str, before: str) -> str:
    if language != "shell":
        return {"make": "$(CUDA_HOME)", "cmake": "$ENV{CUDA_HOME}"}.get(language, "$CUDA_HOME")
    unclosed = re.sub(r"""'[^']*'|"[^"]*"|[^'"]""", "", before)[:1]
    return {'"': "$CUDA_HOME", "'": "'\"$CUDA_HOME\"'"}.get(unclosed, '"$CUDA_HOME"')
