"""setup.py, which is parsed and never run: only plain values and simple sums of them are known."""

import ast
import re
import warnings
from functools import reduce
from pathlib import Path
from typing import Any

from provisioner.catalog.names import canonical
from provisioner.importers.formats import requirements_txt
from provisioner.importers.formats.pip_lines import parse_requirements, python_entry
from provisioner.importers.listing import MAX_ENTRIES, Listing
from provisioner.importers.rules import is_tensorflow
from provisioner.problems import Fix
from provisioner.system.files import read_text

_UNKNOWN = object()
_QUOTED_REQUIREMENT = re.compile(r"""["'](([\w-]++) *[<>=~]=?[\d.*, <>=!]+)["']""")
_QUOTED_FILE = re.compile(r"""["']([\w./-]{0,80}requirements[\w./-]{0,80}\.(?:txt|in))["']""", re.I)


def read(path: Path, listing: Listing) -> None:
    text = read_text(path)
    script = _Script()
    try:
        with warnings.catch_warnings(action="ignore"):
            script.follow(ast.parse(text).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        script.arguments["install_requires"] = _UNKNOWN
    required, complete = _texts(script.arguments.get("install_requires", []))
    listing.entries += parse_requirements(required, path, listing)
    if not complete or script.uncertain:
        _search_text(text, path, listing)
    if isinstance(python := script.arguments.get("python_requires"), str):
        listing.entries.append(python_entry(python, path))
    if isinstance(own := script.arguments.get("name"), str):
        listing.own_names.add(canonical(own))
    extras = script.arguments.get("extras_require")
    if isinstance(extras, dict):
        for group, value in extras.items():
            name, _, marker = group.partition(":")
            texts = [f"{t}; {marker}" if marker and ";" not in t else t for t in _texts(value)[0]]
            entries = listing.extras.setdefault(name, []) if name else listing.entries
            entries += parse_requirements(texts, path, listing)


def _texts(value: object) -> tuple[list[str], bool]:
    """The known texts in a value, and whether that is all of it."""
    items = value if isinstance(value, list) else [value]
    texts = [item for item in items if isinstance(item, str)]
    return texts, len(texts) == len(items)


def _search_text(text: str, path: Path, listing: Listing) -> None:
    """What is left when the list is computed: the file it reads, or a quoted TensorFlow."""
    code = "\n".join(line for line in text.split("\n") if not line.lstrip().startswith("#"))
    files = [name for name in _QUOTED_FILE.findall(code) if (path.parent / name).is_file()]
    if files:
        requirements_txt.read_lines(f"-r {min(files, key=len)}", path, listing, numbered=False)
        return
    quoted = _QUOTED_REQUIREMENT.findall(code)
    found = [whole for whole, name in quoted if is_tensorflow(canonical(name))]
    if not any(is_tensorflow(entry.name) and entry.file == path for entry in listing.entries):
        listing.entries += parse_requirements(found[:1], path, listing)
    listing.report.warn(
        "setup-script-computed",
        f"{path.name} is never run, and only running it would show all of its requirements.",
        Fix("Name any that are missing with --with."),
    )


class _Script:
    """Follows assignments from top to bottom, up to the arguments of `setup()`."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {}
        self.arguments: dict[str, Any] = {}
        self.uncertain = False

    def follow(self, statements: list[ast.stmt], *, conditional: bool = False) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    if not (conditional and name in self.names):
                        self.names[name] = self.value(value)
                case ast.AugAssign(ast.Name(name), ast.Add(), value) | ast.Expr(
                    ast.Call(ast.Attribute(ast.Name(name), "extend"), [value])
                ):
                    self._grow(name, self.value(value), conditional)
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [value])):
                    self._grow(name, [self.value(value)], conditional)
                case ast.Expr(ast.Call(ast.Name("setup") | ast.Attribute(_, "setup")) as call):
                    self.arguments = self._keywords(call)
                    self.uncertain = "" in self.arguments and len(self.arguments) == 1
                case ast.If(test, body, otherwise):
                    is_main = "__main__" in ast.dump(test)
                    self.follow(body + otherwise, conditional=conditional or not is_main)
                case ast.With(_, body) | ast.Try(body) | ast.FunctionDef(_, _, body):
                    self.follow(body, conditional=conditional)
                case ast.For(_, _, body):
                    self.follow(body, conditional=True)

    def _grow(self, name: str, more: Any, conditional: bool) -> None:
        self.names[name] = _add(self.names.get(name, _UNKNOWN), _UNKNOWN if conditional else more)

    def _keywords(self, call: ast.Call) -> dict[str, Any]:
        """The key "" stands for arguments that can't be known."""
        found: dict[str, Any] = {}
        for keyword in call.keywords:
            value = self.value(keyword.value)
            spread = value if isinstance(value, dict) else {"": _UNKNOWN}
            found |= {keyword.arg: value} if keyword.arg else spread
        return found

    def value(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Name(name):
                return self.names.get(name, _UNKNOWN)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                total: Any = []
                for item in items[:MAX_ENTRIES]:
                    starred = item.value if isinstance(item, ast.Starred) else None
                    total = _add(total, self.value(starred) if starred else [self.value(item)])
                return total
            case ast.Dict(keys, values):
                pairs = zip(map(self.value, keys), map(self.value, values), strict=True)
                return {key: value for key, value in pairs if isinstance(key, str)}
            case ast.Call(ast.Name("dict"), []):
                return self._keywords(node)
            case ast.Call(ast.Name("list" | "tuple" | "sorted"), [inner]) | ast.FormattedValue(
                inner
            ):
                return self.value(inner)
            case ast.BinOp(left, ast.Add(), right):
                return _add(self.value(left), self.value(right))
            case ast.JoinedStr(parts):
                return reduce(_add, map(self.value, parts), "")
            case ast.Subscript(container, ast.Constant(str(key))):
                table = self.value(container)
                return table.get(key, _UNKNOWN) if isinstance(table, dict) else _UNKNOWN
        return _UNKNOWN


def _add(left: Any, right: Any) -> Any:
    """The known part of a list survives. Sizes are bounded, since `a = a + a` doubles them."""
    if isinstance(left, str) and isinstance(right, str):
        return left + right if len(left) + len(right) <= MAX_ENTRIES else _UNKNOWN
    if not isinstance(left, list) and not isinstance(right, list):
        return _UNKNOWN
    items = [i for side in (left, right) for i in (side if isinstance(side, list) else [_UNKNOWN])]
    return items if len(items) <= MAX_ENTRIES else _UNKNOWN
