"""What one file of Python imports and uses. The code is never run.

Patterns and not `ast`, since the code may be Python 2's or a notebook's.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from provisioner.catalog.companions import Sign, signs
from provisioner.catalog.modules import brings_tensorflow

_STRING_OR_COMMENT = re.compile(
    r'''#[^\n]*+|"""(?:[^"\\]++|\\.|"(?!""))*+(?:"""|\\?\Z)|"(?:[^"\\\n]++|\\.)*+"?'''
    r"""|'''(?:[^'\\]++|\\.|'(?!''))*+(?:'''|\\?\Z)|'(?:[^'\\\n]++|\\.)*+'?""",
    re.S,
)
_IMPORT = re.compile(
    r"\n( *+)(?:import ++([\w., ]++)|from ++([\w.]++) ++import *+(\([\w,\s]*+\)|[\w, *]++))"
)
_BRANCH = re.compile(r"\n( *+)(try|if)\b([^\n]*+)")
# An `if` that tests one of these chooses between versions, frameworks or machines.
_CHOICE = re.compile(
    r"version|hasattr|dir\(|backend|platform|os\.name|sys\.modules|type_checking|colab"
    r"|tf_?[12v]|tf_major|keras_?[23]|py[23]|available|installed",
    re.I,
)
# What a script does when it is started, though it is indented.
_MAIN = re.compile(r"\n(?:if __name__ *+==|def main\()[^\n]*+")
_ASSIGNED = re.compile(r"\n *+(\w++) *+= *+(\w++(?:\.\w++)++) *+(?=\n)")
_DEFINED = re.compile(r"\n *+(?:def|class) ++(\w++)|\n *+(\w++) *+=")
_PYTHON_2 = re.compile(r"""\n *+(?:print ++[\w"]|except [\w.]++, *+\w++ *+:)""")
_API_ROOTS = ("tf", "keras")


@dataclass
class SourceFacts:
    imports: set[str] = field(default_factory=set)  # dotted; importing the file needs these
    late_imports: set[str] = field(default_factory=set)  # inside a function or a branch
    optional_imports: set[str] = field(default_factory=set)  # the code can do without them
    api_names: set[str] = field(default_factory=set)  # `tf.nn.relu`, `keras.layers.Dense`
    signs: list[Sign] = field(default_factory=list)
    is_python_2: bool = False

    @property
    def uses_tensorflow(self) -> bool:
        every = self.imports | self.late_imports | self.optional_imports
        return any(map(brings_tensorflow, every))


def read_source(text: str) -> SourceFacts:
    code = _STRING_OR_COMMENT.sub(lambda found: "" if found[0][0] == "#" else '""', text)
    code = "\n" + code.expandtabs().replace("\xa0", " ").replace("\\\n", " ") + "\n"
    code = re.sub(r"; *+(?=(?:import|from) )", "\n", code) if ";" in code else code
    certain, guarded = _split_guarded(code)
    facts = SourceFacts(is_python_2=bool(_PYTHON_2.search(certain)))
    facts.optional_imports = {name for _, name, _, _ in _imports(guarded)}
    aliases: dict[str, set[str]] = defaultdict(set)
    for indented, name, alias, meaning in _imports(certain):
        (facts.late_imports if indented else facts.imports).add(name)
        aliases[alias].add(_spelled(meaning))
    for start in _MAIN.finditer(certain):
        end = _end_of_statement(0).search(certain, start.end())
        body = certain[start.end() : end.start() if end else None]
        first = re.search(r"\n( ++)\S", body)
        depth = first[1] if first else None
        facts.imports |= {name for indent, name, _, _ in _imports(body) if indent == depth}
    used = {_spelled(name) for name in facts.imports | facts.late_imports}
    used |= _names_used(certain, aliases)
    facts.api_names = {name for name in used if name.partition(".")[0] in _API_ROOTS}
    within = {".".join(name.split(".")[:end]) for name in used for end in range(1, 6)}
    beside = {sign.beside for sign in signs()}
    words = {word for word in beside if word in text or word.upper() in text}
    facts.signs = [
        sign
        for sign in signs()
        if not within.isdisjoint(sign.names.split())
        or (sign.beside in words and sign.code and re.search(sign.code, certain))
        or (sign.beside in words and sign.text and re.search(sign.text, text))
    ]
    return facts


def _split_guarded(code: str) -> tuple[str, str]:
    """The code that runs whatever is installed, and that under `try` or a test of versions."""
    certain, guarded, position = [], [], 0
    for branch in _BRANCH.finditer(code):
        if branch.start() >= position and (branch[2] == "try" or _CHOICE.search(branch[3])):
            following = _end_of_statement(len(branch[1])).search(code, branch.end())
            certain.append(code[position : branch.start()])
            position = following.start() if following else len(code)
            guarded.append(code[branch.start() : position])
    # `try: import cv2` has its import on the line of its branch.
    return "".join([*certain, code[position:]]), "".join(guarded).replace(":", "\n")


@cache
def _end_of_statement(indent: int) -> re.Pattern[str]:
    return re.compile(rf"\n {{0,{indent}}}+(?!except\b|elif\b|else\b|finally\b)[^\s)\]]")


def _imports(code: str) -> Iterator[tuple[str, str, str, str]]:
    """Its indentation, what is imported, the name that it binds, and what that means."""
    for indent, modules, origin, names in _IMPORT.findall(code):
        for item in (modules or names.strip("()")).split(","):
            if not (words := item.split()) or origin.startswith("."):
                continue
            name = origin if words[0] == "*" else f"{origin}.{words[0]}".lstrip(".")
            if origin or len(words) == 3:
                yield indent, name, words[-1], name
            else:
                yield indent, name, name.partition(".")[0], name.partition(".")[0]


def _spelled(name: str) -> str:
    return re.sub(r"^tensorflow(_core)?\b", "tf", name)


@cache
def _followed() -> frozenset[str]:
    named = (name.partition(".")[0] for sign in signs() for name in sign.names.split())
    return frozenset({*_API_ROOTS, *named})


def _names_used(code: str, aliases: dict[str, set[str]]) -> set[str]:
    starred = [name for name in aliases.pop("*", ()) if name.partition(".")[0] in _API_ROOTS]
    # A name that two imports bind could mean either.
    meanings = {alias: min(names) for alias, names in aliases.items() if len(names) == 1}
    meanings = {a: name for a, name in meanings.items() if name.partition(".")[0] in _followed()}
    if not meanings and not starred:
        return set()
    for alias, value in _ASSIGNED.findall(code):
        first, _, rest = value.partition(".")
        if first in meanings and alias not in aliases and len(meanings[first]) < 200:
            meanings.setdefault(alias, f"{meanings[first]}.{rest}")
    code = _IMPORT.sub("", code)
    chains = set(re.findall(r"(?<![\w.])(\w++)((?:\.\w++)++)", code))
    used = {meanings[first] + rest for first, rest in chains if first in meanings}
    if starred:
        defined = {name for pair in _DEFINED.findall(code) for name in pair}
        called = set(re.findall(r"(?<![\w.])([A-Z]\w*+)\(", code)) - defined - aliases.keys()
        layers = [module for module in starred[:20] if "layers" in module]
        used |= {f"{module}.{name}" for module in layers for name in called}
    return used
