"""Asks the installed packages one question about a name, and prints the answer as JSON.

The question comes as JSON on standard input. It holds names and never code, and nothing is called.
The answer's `score` counts what was found; `modules` say whose it is, and `names` what is there.
"""

import importlib
import inspect
import json
import os
import pkgutil
import re
import sys
import traceback
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

# The functions below fill this in, so that what they found before an error is printed too.
answer = {
    "score": 0,
    "error": "",
    "modules": [],
    "names": [],
    "failed_imports": [],
}  # type: dict[str, Any]


class FailedImports:
    """The last finder in `sys.meta_path`, which is asked only for modules that no other has."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Note a top-level module in the answer, with the file that imports it. Find nothing."""
        if "." in name:
            return
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        importer = next((file for file in files if "importlib" not in file), "")
        answer["failed_imports"].append((name, importer))


def load(module: str, name: str) -> None:
    """Do what `from module import name` does, or a plain import if `name` is "".

    If the module lacks the name, the names that it has go into the answer before the ImportError.
    """
    loaded = __import__(module, fromlist=[name] if name else [])
    if name not in ("", "*") and not hasattr(loaded, name):
        answer["names"] = names_in(loaded)
        raise ImportError("cannot import name {} from {}".format(name, module), name=module)


def names_in(holder: object) -> "list[str]":
    """Return an object's attributes, and for a package its submodules too, imported or not."""
    submodules = pkgutil.iter_modules(list(getattr(holder, "__path__", [])))
    return sorted({*dir(holder), *(name for _, name, _ in submodules)})


def resolve(path: str) -> "Any":
    """Return the object of a dotted name, importing only its first part; None if it is missing.

    The names that stand where a part is missing then go into the answer.
    """
    first, *rest = path.split(".")
    found = importlib.import_module(first)
    for name in rest:
        if not hasattr(found, name):
            answer["names"] = names_in(found)
            return None
        found = getattr(found, name)
    return found


def classes(tops: "list[str]") -> "Iterator[type]":
    """Yield every class that these top-level packages have defined so far.

    With no `tops`, all the packages in site-packages count.
    """
    seen = {id(object)}
    waiting = [object]  # type: list[type]
    while waiting:
        subclasses = type.__subclasses__(waiting.pop())  # type: list[type]
        for found in subclasses:
            if id(found) in seen:
                continue
            seen.add(id(found))
            waiting.append(found)

            top = str(getattr(found, "__module__", "")).partition(".")[0]
            file = str(getattr(sys.modules.get(top), "__file__", ""))
            if top in tops or (not tops and "site-packages" in file):
                yield found


def is_named(found: type, name: str) -> bool:
    """Whether a class goes by this name, as its own or as another in its module.

    A class that was renamed often keeps its old name there.
    """
    module = sys.modules.get(found.__module__)
    return found.__name__ == name or getattr(module, "__dict__", {}).get(name) is found


def source_of(defined: "Any") -> str:
    """Return the source code of a class or a function, or "" if Python can't find it."""
    try:
        return inspect.getsource(defined)
    except (OSError, TypeError, SyntaxError):
        return ""


def ask_import(question: "dict[str, Any]") -> None:
    """Score 1 in the answer: the question's imports have worked by the time this is called."""
    answer["score"] = 1


def ask_attribute(question: "dict[str, Any]") -> None:
    """Score 1 in the answer if the question's dotted `path` exists. Note the names beside it."""
    missing = object()
    holder, _, name = question["path"].rpartition(".")
    found = resolve(holder)
    answer["score"] = int(found is not None and getattr(found, name, missing) is not missing)
    answer["names"] = answer["names"] or names_in(found)


def ask_member(question: "dict[str, Any]") -> None:
    """Score 1 in the answer if a class called the question's `holder` has the member `name`.

    An attribute that the source of the class or its bases assigns to `self` counts. The module and
    the members of each such class go into the answer too.
    """
    name = question["name"]
    assigned = re.compile(r"\bself\.{}\b *(:[^=\n]+)?=[^=]".format(name))
    for found in classes(question["tops"]):
        if is_named(found, question["holder"]):
            answer["modules"].append(found.__module__)
            answer["names"] += dir(found)
            sources = (source_of(base) for base in found.__mro__[:-1])  # all but `object`
            answer["score"] |= hasattr(found, name) or any(map(assigned.search, sources))


def ask_call(question: "dict[str, Any]") -> None:
    """Score 1 in the answer for each function in question that takes the question's `keyword`.

    That is the one at its dotted `path`, or else every method called its `name`. A function whose
    source has the keyword in quotes counts too, but **kwargs alone doesn't. Their modules and
    parameters go into the answer.
    """
    if question["path"]:
        functions = [resolve(question["path"])]
    else:
        functions = methods_named(question["name"], question["holder"], question["tops"])

    keyword = question["keyword"]
    for function in functions:
        try:
            parameters = inspect.signature(function).parameters
        except (TypeError, ValueError):
            continue
        answer["modules"].append(str(getattr(function, "__module__", "")))
        answer["names"] += parameters
        if keyword in parameters or mentions(function, keyword):
            answer["score"] += 1


def methods_named(name: str, holder: str, tops: "list[str]") -> "list[Any]":
    """Return the method `name` of each class called `holder` in the top-level packages `tops`.

    With no `holder`, every class counts that defines the method itself. With no `tops`, all the
    packages in site-packages count. Only classes that have been imported are found.
    """
    if holder:
        named = [found for found in classes(tops) if is_named(found, holder)]
        owners = [found for found in named if name in vars(found) or hasattr(found, name)]
    else:
        owners = [found for found in classes(tops) if name in vars(found)]
    return [getattr(owner, name, None) for owner in owners]


def mentions(function: object, keyword: str) -> bool:
    """Whether the source of a function, or of a class's `__init__`, has `keyword` in quotes.

    An old keyword often lives on that way, in **kwargs or in a decorator.
    """
    defined = getattr(function, "__init__", None) if inspect.isclass(function) else function
    return bool(re.search(r"""['"]{}['"]""".format(keyword), source_of(defined)))


def ask_syntax(question: "dict[str, Any]") -> None:
    """Score 1 in the answer if this Python compiles the file at the question's `path`; or raise."""
    with open(question["path"], "rb") as file:
        compile(file.read(), "file", "exec", dont_inherit=True)
    answer["score"] = 1


# By a question's `kind`, the function that answers it.
ASKERS = {
    "import": ask_import,
    "attribute": ask_attribute,
    "member": ask_member,
    "call": ask_call,
    "syntax": ask_syntax,
}


def is_about(error: BaseException, module: str, name: str) -> bool:
    """Whether `error` says that `from module import name` itself failed, not an import in it.

    `name` is "" for a plain `import module`. A missing package above the module counts too.
    """
    if isinstance(error, ModuleNotFoundError):
        return "{}.".format(module).startswith("{}.".format(error.name))
    return isinstance(error, ImportError) and error.name == module and bool(name)


def run_imports(question: "dict[str, Any]") -> None:
    """Run the question's `imports`, which are pairs of a module and a name from it or "".

    Where one fails, the names in the module's parent go into an answer that has none yet. The error
    is raised if the imports are what is asked about, or if it was a plain `import module`.
    """
    for module, name in question["imports"]:
        try:
            load(module, name)
        except Exception:
            parent = sys.modules.get(module.rpartition(".")[0])
            if parent and not answer["names"]:
                answer["names"] = names_in(parent)
            if question["kind"] == "import" or not name:
                raise


def main() -> None:
    """Read the question, print the answer, and leave without waiting for any package's clean-up."""
    question = json.load(sys.stdin)
    # Packages print as they are imported, so all but the answer goes to standard error.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    sys.path[:1] = question["first_on_path"]  # in the place of this script's folder
    sys.meta_path.append(FailedImports())

    try:
        run_imports(question)
        ASKERS[question["kind"]](question)
    except BaseException as error:
        first_line = str(error).strip().partition("\n")[0]
        # What is in brackets is often a path, which would make the same error look different.
        message = re.sub(r"\(.*?\)", "", first_line)
        answer["error"] = "{}: {}".format(type(error).__name__, message)
        answer["lacks_the_name"] = any(
            is_about(error, module, name) for module, name in question["imports"]
        )

    json.dump(answer, results)
    results.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
