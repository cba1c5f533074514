"""The statement on which a frame stands, with its names spelt out by the file's imports."""

import ast
import warnings
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from provisioner.errors import ProvisionError
from provisioner.failure.failure import Frame
from provisioner.importers.code.notebook import read_notebook
from provisioner.system.files import read_text

_LARGEST_FILE = 2_000_000


class Import(NamedTuple):
    module: str
    name: str = ""  # after `from module import`

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" if self.name not in ("", "*") else self.module


class Call(NamedTuple):
    path: str  # dotted from its module; "" if it is called on some object
    name: str
    keywords: list[str]


class Statement:
    """Nothing is run. Where the file can't be read, the traceback's own line stands for it."""

    def __init__(self, frame: Frame) -> None:
        trees = dict(enumerate(_trees_of(Path(frame.file), is_notebook=bool(frame.cell)), 1))
        tree = trees.pop(frame.cell or 1, None)
        own = tree or parsed(frame.code) or ast.Module([], [])
        others = [node for each in trees.values() if each for node in each.body]
        self._tree = ast.Module([*others, *own.body], [])
        around = [
            node
            for node in ast.walk(own)
            if isinstance(node, ast.stmt) and (not tree or frame.line in _lines_of(node))
        ]
        # A compound statement's own part, without its body.
        heads = (_head(node) for node in around[-1:])
        self._nodes = [inner for head in heads for part in head for inner in ast.walk(part)]
        # Pythons differ in which line of a long statement they name.
        self.line = around[-1].lineno if tree and around else frame.line
        self.loop = range(0)  # the lines of the outermost loop around it, in its function
        if tree:
            for node in around:
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    self.loop = range(0)
                elif isinstance(node, ast.For | ast.While | ast.AsyncFor) and not self.loop:
                    self.loop = _lines_of(node)
        # What decided that it is run, as in `if tf.__version__ > "2": raise ...`.
        tests = (node.test for node in around[:-1] if isinstance(node, ast.If))
        self._conditions = [inner for test in tests for inner in ast.walk(test)]

    @staticmethod
    @lru_cache(maxsize=1000)
    def at(frame: Frame) -> "Statement":
        return Statement(frame)

    @property
    def words(self) -> set[str]:
        """The names of the variables and attributes that it uses."""
        return _words(self._nodes)

    @cached_property
    def origins(self) -> list[str]:
        """The dotted names that its values come from, by the file's assignments and definitions.
        Those that it uses itself come first."""
        nodes, followed, found = [*self._nodes, *self._conditions], set[str](), list[str]()
        while nodes:
            found += filter(None, map(self._path, nodes))
            words = _words(nodes) - followed
            followed |= words
            givers = (giver for word in sorted(words) for giver in self._givers.get(word, ()))
            nodes = [inner for giver in givers for inner in ast.walk(giver)]
        return list(dict.fromkeys([*map(str, self.imports), *found]))

    @cached_property
    def _givers(self) -> dict[str, list[ast.AST]]:
        """By name, the code that gives it a value anywhere in the file."""
        givers: dict[str, list[ast.AST]] = {}
        for node in ast.walk(self._tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                givers.setdefault(node.name, []).append(node)
            elif isinstance(node, ast.Assign | ast.For | ast.comprehension | ast.withitem):
                parts = [inner for part in _head(node) for inner in ast.walk(part)]
                stored = (p for p in parts if isinstance(getattr(p, "ctx", None), ast.Store))
                for word in _words(list(stored)):
                    givers.setdefault(word, []).extend(_head(node))
        return givers

    @cached_property
    def file_imports(self) -> list[Import]:
        return [each for node in ast.walk(self._tree) for each, _ in _imports(node)]

    @property
    def imports(self) -> list[Import]:
        return [each for node in self._nodes for each, _ in _imports(node)]

    @property
    def names(self) -> list[str]:
        """The dotted names that it uses, each from its module."""
        return list(dict.fromkeys(filter(None, map(self._path, self._nodes))))

    @property
    def file_names(self) -> set[str]:
        return set(filter(None, map(self._path, ast.walk(self._tree))))

    @property
    def calls(self) -> list[Call]:
        return [
            Call(
                self._path(node.func),
                getattr(node.func, "attr", "") or getattr(node.func, "id", ""),
                [keyword.arg for keyword in node.keywords if keyword.arg],
            )
            for node in self._nodes
            if isinstance(node, ast.Call)
        ]

    @property
    def strings(self) -> list[str]:
        return _strings(self._nodes)

    @property
    def file_strings(self) -> list[str]:
        return _strings([*ast.walk(self._tree)])

    def bases_of(self, name: str) -> list[str] | None:
        """Those that come from a module. None unless the file defines that class."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.ClassDef) and node.name == name:
                return list(filter(None, map(self._path, node.bases)))
        return None

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return {
            alias or each.name or each.module.partition(".")[0]: (
                str(each) if alias or each.name else each.module.partition(".")[0]
            )
            for node in ast.walk(self._tree)
            for each, alias in _imports(node)
        }

    def _path(self, node: ast.AST) -> str:
        parts: list[str] = []
        while isinstance(node, ast.Attribute):
            parts, node = [node.attr, *parts], node.value
        root = self._aliases.get(node.id, "") if isinstance(node, ast.Name) else ""
        return root and ".".join([root, *parts])


@lru_cache(maxsize=50)
def _trees_of(file: Path, *, is_notebook: bool) -> list[ast.Module | None]:
    """The file's, or each of a notebook's cells'."""
    with suppress(OSError, ProvisionError):
        if is_notebook:
            return [parsed(each.python) for each in read_notebook(file).cells]
        if file.is_file() and file.stat().st_size < _LARGEST_FILE:
            return [parsed(read_text(file))]
    return []


def forget_sources() -> None:
    """After the packages in a folder have changed."""
    _trees_of.cache_clear()
    Statement.at.cache_clear()


def _lines_of(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or 0) + 1)


def _words(nodes: list[ast.AST]) -> set[str]:
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return (names | attributes) - {"self"}


def parsed(text: str) -> ast.Module | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)
    return None


def _head(statement: ast.AST) -> list[ast.AST]:
    if not hasattr(statement, "body"):
        return [statement]
    inner = (ast.stmt, ast.ExceptHandler)
    return [node for node in ast.iter_child_nodes(statement) if not isinstance(node, inner)]


def _imports(node: ast.AST) -> list[tuple[Import, str]]:
    """Each with the name after its `as`."""
    if isinstance(node, ast.Import):
        return [(Import(each.name), each.asname or "") for each in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [(Import(node.module, each.name), each.asname or "") for each in node.names]
    return []


def _strings(nodes: list[ast.AST]) -> list[str]:
    return [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
