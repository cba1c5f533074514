"""python -m tools.model_facts: rewrites catalog/data/model_facts.txt from the published wheels.

What each release holds is kept in .work/model-facts, so a new one costs only its own reading.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from provisioner.catalog.models import TABLE
from provisioner.catalog.releases import releases
from provisioner.catalog.spans import spans_of
from tools.api_names.__main__ import pinned
from tools.api_names.wheels import Sources, sources_of

_KEPT = Path(__file__).parents[1] / ".work" / "model-facts"
_KERAS_PARTS = r"(_impl/keras/|src/)?(layers/|engine/|models|feature_column/|premade|legacy/layers)"
_HEADER = """\
# Written by `python -m tools.model_facts`. Each line: a kind, the releases, and the names.
# An op's attribute or a layer's argument is listed only if it came or went.
# A span with no end holds from then on. The newest release that was read: {}
"""


def ops(source: str) -> Iterator[str]:
    """`Op` and `Op.attribute`, from a generated wrapper."""
    for function in source.split("\ndef "):
        if op := re.search(r'(?:_apply_op_helper|\.apply_op)\(\s*"([\w>]+)"', function):
            yield op[1]
            read = re.findall(r'_op\._?get_attr\w*\(\s*"(\w+)"', function)
            given = re.findall(r"(\w+)=", function[op.end() :].partition(")")[0])
            yield from (f"{op[1]}.{name}" for name in {*read, *given})


def layers(sources: list[bytes]) -> Iterator[str]:
    """`Layer` and `Layer.argument`, for what its `get_config` and those of its bases write."""
    keys, bases = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for node in (node for source in sources for node in ast.parse(source).body):
        if isinstance(node, ast.ClassDef):
            bases[node.name] |= {ast.unparse(base).rpartition(".")[2] for base in node.bases}
            keys[node.name] |= set(_config_keys(node))
    for name in list(keys):
        family = [name]
        for each in family:
            family += bases[each] - {*family, "Layer"}
        yield name
        yield from (f"{name}.{key}" for each in family for key in keys[each])


def _config_keys(layer: ast.ClassDef) -> Iterator[str]:
    methods = (m for m in layer.body if isinstance(m, ast.FunctionDef) and m.name == "get_config")
    for node in (node for method in methods for node in ast.walk(method)):
        keys = node.keys if isinstance(node, ast.Dict) else []
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            keys = [node.slice]
        yield from (str(key.value) for key in keys if isinstance(key, ast.Constant))


def facts_of(sources: Sources) -> Iterator[str]:
    for path, read in sources.items():
        if re.search(r"/gen_\w+\.py$", path):
            kind = "contrib-op" if "/contrib/" in path else "op"
            yield from (f"{kind} {name}" for name in ops(read().decode()))
        elif path.endswith("core/public/version.h"):
            numbers = re.findall(r"#define TF_GRAPH_DEF_VERSION (\d+)", read().decode())
            yield from (f"producer {number}" for number in numbers)
    root = "keras/" if "keras/__init__.py" in sources else r"tensorflow\w*/python/keras/"
    paths = [p for p in sources if re.match(rf"{root}{_KERAS_PARTS}.*(?<!_test)\.py$", p)]
    yield from (f"layer {name}" for name in layers([sources[path]() for path in paths]))


def read_release(minor: str) -> set[str]:
    kept = _KEPT / f"{minor}.txt"
    if not kept.exists():
        parts, sources = pinned(minor), Sources()
        for name in parts.keys() & {"tensorflow", "keras"}:
            sources |= sources_of(name, parts[name])
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text("\n".join(sorted(set(facts_of(sources)))))
        print(f"Read {minor}", flush=True)
    return set(kept.read_text().splitlines())


def lines(columns: dict[str, set[str]]) -> list[str]:
    minors = list(columns)
    rows = defaultdict[tuple[str, str], list[str]](list)
    for fact in sorted(set().union(*columns.values())):
        having = [minor for minor in minors if fact in columns[minor]]
        owner, _, part = fact.partition(".")
        kind, name = fact.split()
        if part and (kind == "contrib-op" or having == [m for m in minors if owner in columns[m]]):
            continue
        rows[kind, spans_of(having, minors)].append(name)
    return [f"{kind} {span} {' '.join(names)}\n" for (kind, span), names in sorted(rows.items())]


def main() -> None:
    with ThreadPoolExecutor(4) as pool:
        columns = dict(zip(releases(), pool.map(read_release, releases()), strict=True))
    header = _HEADER.format(list(releases())[-1])
    TABLE.write_text("".join([header, *lines(columns)]), newline="\n")


if __name__ == "__main__":
    main()
