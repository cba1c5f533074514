"""Which Pythons run the function that a Lambda layer holds.

It is marshalled without a magic number. `marshal` isn't safe on a stranger's bytes, and knows only
its own Python's layout, so they are taken apart here.
"""

import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from provisioner.catalog.models import model_rules

_KEPT = 0x80  # in a type's byte: a later object refers back to this one
_FIXED_SIZES = {"i": 4, "I": 8, "g": 8, "y": 16} | dict.fromkeys("0NFTS.", 0)


class Function(NamedTuple):
    pythons: set[str]
    globals: set[str]


class _Code(NamedTuple):
    instructions: bytes
    constants: tuple[object, ...]
    names: tuple[bytes, ...]
    file: bytes
    lines: bytes


def read_function(data: bytes) -> Function | None:
    """None if no Python that is known could have written it."""
    rows = model_rules()["bytecode"]
    for layout in dict.fromkeys(row["layout"] for row in rows.values()):
        pythons: set[str] = set()
        names: set[str] = set()
        try:
            codes = list(_nested(_Unmarshaller(data, layout).whole()))
            for python, row in rows.items():
                if row["layout"] == layout and all(_runs(code, row) for code in codes):
                    names |= {name for code in codes for name in _globals(code, row)}
                    pythons.add(python)
        except (ValueError, IndexError, TypeError, RecursionError):
            continue
        # A function from an installed package has its Python in its path.
        hint = re.search(rb"python([23])\.?(\d+)[/\\]", codes[0].file, re.I)
        named = {f"{int(hint[1])}.{int(hint[2])}"} & pythons if hint else set()
        if pythons:
            return Function(named or pythons, names)
    return None


def _nested(code: _Code) -> Iterator[_Code]:
    yield code
    for constant in code.constants:
        if isinstance(constant, _Code):
            yield from _nested(constant)


def _instructions(code: _Code, row: dict[str, Any]) -> Iterator[tuple[int, int]]:
    """Before 3.6, only those from 90 up have an argument, of two bytes."""
    stream = io.BytesIO(code.instructions)
    while opcode := stream.read(1):
        size = 1
        if row.get("uneven"):
            size = 2 if opcode[0] >= 90 else 0
        yield opcode[0], int.from_bytes(stream.read(size), "little")


def _runs(code: _Code, row: dict[str, Any]) -> bool:
    steps = list(_instructions(code, row))
    opcodes = bytes(opcode for opcode, _ in steps)
    # From 3.10 the table of lines covers all the code; before, it stops at the last line's start.
    covers_all = sum(code.lines[::2]) == len(code.instructions)
    return (
        bool(re.match(row["opcodes"].encode(), opcodes, re.S))
        and not set(opcodes) & set(row.get("lacks", ()))
        and not any(op == 107 and arg > row.get("comparisons", arg) for op, arg in steps)
        and covers_all == row.get("lines-cover-all", covers_all)
        and all(
            len(caches) == row["caches"].get(str(opcode[0]), len(caches))
            for opcode, caches in re.findall(rb"([^\0])(\0*)", opcodes if "caches" in row else b"")
        )
    )


def _globals(code: _Code, row: dict[str, Any]) -> Iterator[str]:
    for opcode, argument in _instructions(code, row):
        if opcode == row.get("load-global", 116):
            yield str(code.names[argument >> ("caches" in row)], errors="replace")


class _Unmarshaller:
    """Keeps only what tells the Pythons apart: every string is bytes, and numbers stay unread."""

    def __init__(self, data: bytes, layout: str) -> None:
        self.stream, self.layout = io.BytesIO(data), layout.split()
        self.kept: list[object] = []
        self.interned: list[object] = []  # Python 2's way of referring back

    def whole(self) -> _Code:
        code = self._object()
        if not isinstance(code, _Code) or self.stream.read(1):
            raise ValueError("not one code object")
        return code

    def _take(self, count: int) -> bytes:
        if len(data := self.stream.read(count)) < count:
            raise ValueError("cut off")
        return data

    def _number(self, size: int = 4) -> int:
        return int.from_bytes(self._take(size), "little")

    def _object(self) -> Any:
        kind, place = self._number(1), len(self.kept)
        if not kind & _KEPT:
            return self._value(chr(kind))
        self.kept.append(None)
        value = self._value(chr(kind - _KEPT))
        # One that is referred to many times would be walked as many.
        self.kept[place] = value if isinstance(value, bytes) or _is_flat(value) else ()
        return value

    def _value(self, kind: str) -> Any:
        if kind in _FIXED_SIZES:
            return self._take(_FIXED_SIZES[kind])
        if kind in "stuaAzZ":
            text = self._take(self._number(1 if kind in "zZ" else 4))
            if kind == "t":
                self.interned.append(text)
            return text
        if kind in "()[<>:":
            count = 3 if kind == ":" else self._number(1 if kind == ")" else 4)
            return tuple(self._object() for _ in range(count))
        if kind in "rR":
            return (self.kept if kind == "r" else self.interned)[self._number()]
        if kind == "l":
            return self._take(2 * abs(int.from_bytes(self._take(4), "little", signed=True)))
        if kind != "c":
            raise ValueError("unknown type")
        parts = {part: self._take(4) if part == "#" else self._object() for part in self.layout}
        code = _Code._make(parts[field] for field in _Code._fields)
        if not all(isinstance(part, bytes) for part in (code.instructions, code.file, code.lines)):
            raise ValueError("another layout")
        return code


def _is_flat(value: tuple[object, ...]) -> bool:
    return all(isinstance(each, bytes) for each in value)
