"""The statement on which a frame stands, with its names spelt out by the file's imports."""

import ast
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from provisioner.errors import ProvisionError
from provisioner.failure.failure import Frame
from provisioner.importers.code.notebook import read_notebook
from provisioner.system.files import read_text

_LARGEST_FILE = 2_000_000  # bytes
# The nodes that give a variable a value.
_ASSIGNMENTS = (
    ast.Assign,
    ast.AnnAssign,
    ast.AugAssign,
    ast.NamedExpr,
    ast.For,
    ast.AsyncFor,
    ast.comprehension,
    ast.withitem,
)


class Import(NamedTuple):
    """One thing that an import statement brings."""

    module: str
    name: str = ""  # after `from module import`

    def __str__(self) -> str:
        """Return the dotted name of what is imported. For `*` that is the module."""
        return f"{self.module}.{self.name}" if self.name not in ("", "*") else self.module


class Call(NamedTuple):
    """A call of a function, a class or a method."""

    path: str  # dotted from its module; "" unless it starts at an imported name
    name: str  # the last word before the parenthesis
    keywords: list[str]  # the names of the keyword arguments


class Statement:
    """The statement at a traceback's frame, and what its file says of the names in it.

    Nothing is run. Of a compound statement only the header counts, and a notebook's file is all its
    cells. Where the file can't be read or parsed, the traceback's own line stands for it.
    """

    def __init__(self, frame: Frame) -> None:
        """Parse the frame's file or notebook, and find the statement at the frame's line."""
        # By the number of a notebook's cell. A plain file counts as one cell.
        trees = dict(enumerate(_trees_of(Path(frame.file), is_notebook=bool(frame.cell)), start=1))
        tree = trees.pop(frame.cell or 1, None)

        # `around` gets the statements that hold the line, the innermost last.
        if tree:
            around = [each for each in _statements_in(tree) if frame.line in _lines_of(each)]
            # Pythons differ in which line of a long statement they name, so this is its first.
            self.line = around[-1].lineno if around else frame.line
            self.loop = _outermost_loop(around)  # the lines of that loop; empty outside any
            self.cleans_up_after = _lines_cleaned_up(around, frame.line)
        else:
            tree = _parsed(frame.code) or ast.Module([], [])
            around = _statements_in(tree)
            self.line = frame.line
            self.loop = range(0)
            self.cleans_up_after = range(0)

        other_cells = [node for cell in trees.values() if cell for node in cell.body]
        self._file_tree = ast.Module([*other_cells, *tree.body], [])
        self._nodes = _walk_all(_without_body(around[-1])) if around else []
        # What decided that it is run, as in `if tf.__version__ > "2": raise ...`.
        self._conditions = _walk_all(node.test for node in around[:-1] if isinstance(node, ast.If))

    @staticmethod
    @lru_cache(maxsize=1000)
    def at(frame: Frame) -> "Statement":
        """Return the frame's statement, which is remembered until `forget_sources` is called."""
        return Statement(frame)

    @property
    def identifiers(self) -> set[str]:
        """The names of the variables and attributes that the statement uses."""
        return _identifiers(self._nodes)

    @cached_property
    def origins(self) -> list[str]:
        """The imported, dotted names that the statement's values come from, the nearest first.

        Each variable is followed back through the file's assignments and definitions. So after
        `df = pd.read_csv(path)`, a statement that uses `df` has "pandas.read_csv" among them.
        """
        found = [str(each) for each in self.imports]
        followed: set[str] = set()
        nodes = [*self._nodes, *self._conditions]
        while nodes:
            found += self._dotted_names(nodes)
            new_identifiers = _identifiers(nodes) - followed
            followed |= new_identifiers
            nodes = []
            for identifier in sorted(new_identifiers):
                nodes += _walk_all(self._definitions.get(identifier, ()))
        return list(dict.fromkeys(found))

    @cached_property
    def _definitions(self) -> dict[str, list[ast.AST]]:
        """By name, the code that defines it or assigns to it, anywhere in the file."""
        definitions: dict[str, list[ast.AST]] = {}
        for node in ast.walk(self._file_tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                definitions.setdefault(node.name, []).append(node)
            elif isinstance(node, _ASSIGNMENTS):
                code = _without_body(node)
                targets = [each for each in _walk_all(code) if _is_assigned_to(each)]
                for identifier in _identifiers(targets):
                    definitions.setdefault(identifier, []).extend(code)
        return definitions

    @cached_property
    def file_imports(self) -> list[Import]:
        """The absolute imports anywhere in the statement's file."""
        return [each for node in ast.walk(self._file_tree) for each, _ in _imports_in(node)]

    @property
    def imports(self) -> list[Import]:
        """The absolute imports that the statement itself makes."""
        return [each for node in self._nodes for each, _ in _imports_in(node)]

    @property
    def names(self) -> list[str]:
        """The imported names that the statement uses, in full: "numpy.zeros" for `np.zeros`.

        Each name on the way is there too, such as "numpy".
        """
        return list(dict.fromkeys(self._dotted_names(self._nodes)))

    @property
    def file_names(self) -> set[str]:
        """The imported names that the whole file uses, in full: "numpy.zeros" for `np.zeros`.

        Each name on the way is there too, such as "numpy".
        """
        return set(self._dotted_names(ast.walk(self._file_tree)))

    @property
    def calls(self) -> list[Call]:
        """The calls in the statement, the outermost first."""
        return [
            Call(
                path=self._dotted_name(node.func),
                name=_last_name(node.func),
                keywords=[keyword.arg for keyword in node.keywords if keyword.arg],
            )
            for node in self._nodes
            if isinstance(node, ast.Call)
        ]

    @property
    def strings(self) -> list[str]:
        """The string literals in the statement."""
        return _strings(self._nodes)

    @property
    def file_strings(self) -> list[str]:
        """The string literals anywhere in the statement's file."""
        return _strings(ast.walk(self._file_tree))

    def bases_of(self, class_name: str) -> list[str] | None:
        """Return the dotted names of a class's imported bases; None if the file lacks the class."""
        for node in ast.walk(self._file_tree):
            if isinstance(node, ast.ClassDef) and node.name == class_name:
                return self._dotted_names(node.bases)
        return None

    @cached_property
    def _aliases(self) -> dict[str, str]:
        """By each name that the file's imports bind, the dotted name that it stands for."""
        aliases = {}
        for node in ast.walk(self._file_tree):
            for imported, alias in _imports_in(node):
                if alias or imported.name:
                    aliases[alias or imported.name] = str(imported)
                else:  # `import a.b` binds only `a`
                    top = imported.module.partition(".")[0]
                    aliases[top] = top
        return aliases

    def _dotted_name(self, node: ast.AST) -> str:
        """Return "numpy.linalg.norm" for `np.linalg.norm`, or "" unless it starts at an import."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if not isinstance(node, ast.Name) or node.id not in self._aliases:
            return ""
        return ".".join([self._aliases[node.id], *attributes])

    def _dotted_names(self, nodes: Iterable[ast.AST]) -> list[str]:
        """Return the full dotted name of each of these nodes that refers to something imported."""
        return [name for name in map(self._dotted_name, nodes) if name]


@lru_cache(maxsize=50)
def _trees_of(file: Path, *, is_notebook: bool) -> list[ast.Module | None]:
    """Return the file's syntax tree, or one for each cell of a notebook. None is a syntax error.

    The list is empty if the file can't be read, or is too large.
    """
    with suppress(OSError, ProvisionError):
        if is_notebook:
            return [_parsed(cell.python) for cell in read_notebook(file).cells]
        if file.is_file() and file.stat().st_size < _LARGEST_FILE:
            return [_parsed(read_text(file))]
    return []


def forget_sources() -> None:
    """Forget every file that was parsed. Call it after the packages in a folder have changed."""
    _trees_of.cache_clear()
    Statement.at.cache_clear()


def _parsed(code: str) -> ast.Module | None:
    """Return the code's syntax tree, or None if it can't be parsed. No warning is shown."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(code)
    return None


def _statements_in(tree: ast.Module) -> list[ast.stmt]:
    """Return all the statements in a tree, each before those that are nested in it."""
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _lines_of(statement: ast.stmt) -> range:
    """Return the numbers of the lines that a statement spans, with its body."""
    return range(statement.lineno, (statement.end_lineno or 0) + 1)


def _outermost_loop(around: list[ast.stmt]) -> range:
    """Return the lines of the outermost loop within the innermost function, or an empty range.

    `around` are the statements that hold some line, the outermost first.
    """
    loop = range(0)
    for node in around:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            loop = range(0)
        elif isinstance(node, ast.For | ast.While | ast.AsyncFor) and not loop:
            loop = _lines_of(node)
    return loop


def _lines_cleaned_up(around: list[ast.stmt], line: int) -> range:
    """Return the lines whose errors a cleanup at `line` lets through, or an empty range.

    A cleanup is a `finally`, or an `except` that ends in a bare `raise`. `around` are the
    statements that hold the line, the outermost first, and the innermost cleanup counts.
    """
    for node in reversed(around):
        if not isinstance(node, ast.Try):
            continue
        raising_again = [each.body for each in node.handlers if _is_bare_raise(each.body[-1])]
        for block in (node.finalbody, *raising_again):
            if any(line in _lines_of(statement) for statement in block):
                return range(node.lineno, block[0].lineno)
    return range(0)


def _is_bare_raise(statement: ast.stmt) -> bool:
    """Whether it is a `raise` alone, which raises the error that is being handled again."""
    return isinstance(statement, ast.Raise) and not statement.exc


def _walk_all(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """Return these nodes and all that lie inside them."""
    return [inner for node in nodes for inner in ast.walk(node)]


def _without_body(node: ast.AST) -> list[ast.AST]:
    """Return the parts of a compound statement's header, such as an `if`'s condition.

    Any other node is returned whole.
    """
    if not hasattr(node, "body"):
        return [node]
    children = ast.iter_child_nodes(node)
    return [child for child in children if not isinstance(child, ast.stmt | ast.ExceptHandler)]


def _is_assigned_to(node: ast.AST) -> bool:
    """Whether the node is the target of an assignment, a `for` or a `with`."""
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _identifiers(nodes: list[ast.AST]) -> set[str]:
    """Return the names of the variables and attributes among these nodes, other than `self`."""
    variables = {node.id for node in nodes if isinstance(node, ast.Name)}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return (variables | attributes) - {"self"}


def _last_name(node: ast.expr) -> str:
    """Return "fit" for `model.fit` or for `fit`, and "" for any other kind of expression."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _imports_in(node: ast.AST) -> list[tuple[Import, str]]:
    """Return what an absolute import statement brings, each with the name after its `as` or "".

    Any other node brings nothing.
    """
    if isinstance(node, ast.Import):
        return [(Import(each.name), each.asname or "") for each in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [(Import(node.module, each.name), each.asname or "") for each in node.names]
    return []


def _strings(nodes: Iterable[ast.AST]) -> list[str]:
    """Return the values of the string literals among these nodes."""
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]
