"""What an error shows by itself, with nothing run or installed."""

import os
import re

from provisioner.catalog.modules import distributions_of, module_is
from provisioner.failure.failure import EXIT, Failure
from provisioner.failure.symptoms import missing_module
from provisioner.failure.typos import module_meant
from provisioner.problems import Details, Fix, Problem, adding
from provisioner.system.wsl import is_wsl

OWN_ERROR = "own-error"

_CHARACTERS_READ = 2000  # of an error's message
_LONGEST_PATH_SHOWN = 200

_NO_FILE = re.compile(
    r"No such file|(file|path|directory|folder)\b.* (does ?n.t|not) (exist|found)|No file or dir"
    r"|can't open file|cannot find the (file|path)|not found\.$|Could not find directory"
    r"|Failed to find any matching files",
    re.I,
)
# The kinds of failure by which programs say that a file is missing.
_FILE_ERROR_KINDS = re.compile(
    r"OSError|IOError|NotFound|ValueError|RuntimeError|Exit|Assertion|^Exception"
)
# A library, or a package's file.
_NOT_THE_PROGRAMS_FILE = re.compile(r"\.(so|dll|pyd)\b|site-packages")
# A word that ends in a file's suffix, with any folders before it.
_FILE_NAME = re.compile(r"(?:[A-Za-z]:)?[\w./\\~-]*\w\.[A-Za-z]\w*")
_SYSTEM_FOUND_NO_FILE = re.compile(r"No such file|cannot find the (file|path)")
_WINDOWS_PATH = re.compile(r"\b[A-Za-z]:[\\/]|\w\\+\w")
_SHAPES = re.compile(
    r"[Ss]hapes? .*(incompatible|not aligned|mismatch|must (be|have|match))|Dimensions? must be"
    r"|incompatible with (the )?layer|[Ii]ncompatible shapes?|cannot reshape|not be broadcast"
    r"|size-incompatible|Negative dimension|to have shape|cardinality is ambiguous|to reshape is a"
    r"|same (shape|rank|length)|inconsistent numbers of samples|Cannot feed value of shape"
)
_USAGE = re.compile(r"^usage: |error: (the following arguments|unrecognized arg)", re.I | re.M)
_NETWORK = re.compile(
    r"URLError|HTTPError|Connection\w*Error|URL fetch failure|name resolution|gaierror"
)
_PYTHON_2 = re.compile(
    r"Missing parentheses in call|name '(xrange|raw_input|unicode|basestring|reload|long)' is not"
    r"|object has no attribute '(iteritems|itervalues|iterkeys|has_key)'|multiple exception types"
    r"|^\s*print\s+[^\s(=]|^\s*except \S+, \w+:|^\s*from sets import \w*Set\b",
    re.M,
)


def missing_input(failure: Failure) -> Problem | None:
    """Return an `own-error` if the program lacks a file, an argument or the network; or else None.

    No other version of a package can supply those.
    """
    if "Import" in failure.kind or "Module" in failure.kind:
        return None

    if _NETWORK.search(f"{failure.kind} {failure.headline}"):
        fix = "Check the connection and the address: the data may have moved."
        return own_error(failure, "The program couldn't download something.", fix)

    message = failure.message[:_CHARACTERS_READ]
    if lacks_a_file(failure) and not _NOT_THE_PROGRAMS_FILE.search(message):
        fix = "Get the file, or correct its path. A relative one starts from the current folder."
        if is_wsl() and _WINDOWS_PATH.search(message):
            fix = "It runs on Linux here, so write the path with / and with /mnt/c for C:."
        return own_error(failure, "A file that the program reads isn't there.", fix)

    if failure.kind == EXIT and _USAGE.search(failure.text):
        fix = "Add them to the end of the command."
        return own_error(failure, "The program wants other arguments.", fix)
    return None


def lacks_a_file(failure: Failure) -> bool:
    """Whether the error says that a file or a folder is missing, and that may be true."""
    message = failure.message[:_CHARACTERS_READ]
    says_so = _FILE_ERROR_KINDS.search(failure.kind) and _NO_FILE.search(message)
    # h5py says "file signature not found" of a file that is there.
    return bool(says_so) and not (damaged_hdf5(failure) or _names_only_existing_files(message))


def _names_only_existing_files(message: str) -> bool:
    """Whether an error's message names files, and all can be found from the current folder.

    A library may say "not found" of a file that it only can't read. Where the operating system
    says so, that is believed, since the program may have been in another folder.
    """
    if _SYSTEM_FOUND_NO_FILE.search(message):
        return False
    names = _FILE_NAME.findall(message)
    return bool(names) and all(map(os.path.isfile, names))


def likely_mistake(failure: Failure) -> Problem | None:
    """Return the mistake in the program or its data that the error's words suggest, or None.

    It is a guess: only experiments can show that the environment isn't at fault.
    """
    module = missing_module(failure)
    top = module.partition(".")[0]
    if module_is(top, "python-2") or top in ("Queue", "Tkinter", "ConfigParser"):
        return _python_2_problem(failure)
    if module and distributions_of(module):  # a known package is missing, which is no mistake
        return None
    if module_is(top, "generic"):
        fix = "Run it from the project's own folder, and check that you have all of its files."
        return own_error(failure, f"{top} would be one of the project's own modules.", fix)
    if meant := module_meant(top):
        fix = f"Write {meant}. If a package of that name is really meant, add it yourself."
        return own_error(failure, f"{top} looks misspelt.", fix)

    if damaged := damaged_hdf5(failure):
        return damaged
    if _SHAPES.search(failure.message[:_CHARACTERS_READ]) and "Import" not in failure.kind:
        fix = "Compare the shapes in the message with those of the data and the model."
        return own_error(failure, "Shapes don't fit each other.", fix)
    if _shows_python_2(failure):
        return _python_2_problem(failure)
    return None


def damaged_hdf5(failure: Failure) -> Problem | None:
    """Return a problem if h5py says that a file isn't HDF5 or is cut short; or else None."""
    message = failure.message[:_CHARACTERS_READ]
    if "signature not found" in message:
        fix = "Download or copy it again. If it is a .keras archive, give it that ending."
        return own_error(failure, "The file isn't HDF5: it is damaged, or of another format.", fix)
    if "truncated file: eof" in message:
        return own_error(failure, "The HDF5 file is cut short.", "Download or copy it again.")
    return None


def _shows_python_2(failure: Failure) -> bool:
    """Whether the message or the failing line shows Python 2 code, outside any package."""
    text = failure.message[:_CHARACTERS_READ]
    if failure.frames:
        innermost = failure.frames[-1]
        if "site-packages" in innermost.file:
            return False
        text = f"{text}\n{innermost.code}"
    return bool(_PYTHON_2.search(text))


def missing_package(failure: Failure) -> Problem | None:
    """Return a problem that names the package to install, if the error shows one; or else None.

    It does when a top-level module is missing, and the catalog knows which package holds it.
    """
    module = missing_module(failure)
    if "." in module:
        return None
    providers = distributions_of(module)
    if not providers:
        return None

    package = providers[0]
    message = f"{module} comes from the package {package}, which isn't installed."
    details = Details(package=package, evidence=failure.headline)
    fixes = (Fix("Install it", adding(package)),)
    return Problem("package-missing", message, fixes, "error", details)


def own_error(failure: Failure, message: str, *fixes: Fix | str) -> Problem:
    """Return an error that blames the program itself. A fix that is a string is for a person."""
    as_fixes = (Fix(each) if isinstance(each, str) else each for each in fixes)
    return problem_at(failure, OWN_ERROR, message, *as_fixes)


def problem_at(failure: Failure, cause: str, message: str, *fixes: Fix) -> Problem:
    """Return an error with the code `cause`, which names the user's line and quotes the failure.

    The line is added to `message`, and only where a frame is known to be the user's.
    """
    place = f" See {place_of(failure)}." if failure.own_frames else ""
    return Problem(cause, message + place, fixes, "error", Details(evidence=failure.headline))


def place_of(failure: Failure) -> str:
    """Return the last of the user's own lines in the traceback, as `train.py, line 3`; or ""."""
    if not failure.own_frames:
        return ""
    frame = failure.own_frames[-1]
    file = frame.file.removeprefix(os.path.join(os.getcwd(), ""))[-_LONGEST_PATH_SHOWN:]
    cell = f", cell {frame.cell}" if frame.cell else ""
    return f"{file}{cell}, line {frame.line}"


def _python_2_problem(failure: Failure) -> Problem:
    """Return the error which says that the failing code is for Python 2."""
    fix = "Port it to Python 3; the 2to3 tool does most of that."
    return own_error(failure, "This is Python 2 code, which no environment here runs.", fix)
