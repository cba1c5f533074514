"""Reading what runtime/recorder.py writes in each Python of a run."""

import ast
import linecache
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from provisioner.failure.failure import EXIT, Failure, Fate, Frame
from provisioner.failure.tracebacks import failure_in
from provisioner.runtime.hook import RECORDER, RECORDS
from provisioner.system.host import RUNTIME_DIR

Record = dict[str, Any]
_MOST_FAILURES = 200
_MOST_WARNINGS = 500
_REMOTE_TRACEBACK = re.compile(r"_?RemoteTraceback")


class Position(NamedTuple):
    """Where one process is now."""

    stacks: list[list[Frame]]  # the user's frames, for each thread that has some
    is_importing: bool


class SaidWarning(NamedTuple):
    message: str
    frames: tuple[Frame, ...]
    part: str
    seconds: float


class Records:
    """Those of one run. `read` takes in what has been written since it was last called."""

    def __init__(
        self,
        folder: Path,
        *,
        positions: bool = False,
        gpus: bool = False,
        respell: Callable[[str], str] = str,
        protected: tuple[Path, Path] | None = None,
        visits: Iterable[str] = (),
    ) -> None:
        """`positions` and `gpus` ask for those records while the program runs.

        `respell` gives the project's own path for one in a trial's copy of it. Python refuses to
        write into the first `protected` folder, outside the second. A web app is asked for its
        first page, and then for the paths in `visits`.
        """
        self._folder, self._respell, self._began = folder, respell, time.time()
        self._read_up_to: dict[str, int] = {}
        self._errors: list[Failure] = []
        self._passed_tests: set[str] = set()
        self._ended_well: set[str] = set()
        self.exits: list[Failure] = []  # of processes that chose to end with an error
        self.warnings: list[SaidWarning] = []
        self.positions: dict[str, Position] = {}  # by process
        self.tests: set[str] = set()  # those that failed
        self.asks = False  # whether the program read an answer from the terminal
        self.gpus: dict[str, Record] = {}  # by process, the last that was noted
        self.visited: dict[int, bool] = {}  # by a web app's port, whether its visit is over
        self.visited_at = math.inf  # seconds into the run
        shutil.copyfile(RUNTIME_DIR / "recorder.py", folder / f"{RECORDER}.py")
        shutil.copyfile(RUNTIME_DIR / "visitor.py", folder / "_provision_visitor.py")
        (folder / "visits").write_text("\n".join(visits), "ascii")
        for name, is_wanted in (("positions", positions), ("gpus", gpus)):
            if is_wanted:
                (folder / name).touch()
        if protected:
            (folder / "protected").write_bytes(b"\0".join(map(os.fsencode, protected)))
        linecache.clearcache()  # a trial's packages have the paths of the last one's

    @property
    def variables(self) -> dict[str, str]:
        """They make the hook start the recorder, and let its visitor run a Streamlit script."""
        return {RECORDS: str(self._folder), "STREAMLIT_SERVER_SCRIPT_HEALTH_CHECK_ENABLED": "true"}

    @property
    def finished(self) -> frozenset[str]:
        """The parts that ended well: tests, and processes."""
        return frozenset(self._ended_well | (self._passed_tests - self.tests))

    @property
    def errors(self) -> list[Failure]:
        """In the order in which they happened. A test that passed had meant its errors."""
        meant = self._passed_tests - self.tests
        found = (each for each in self._errors if each.part not in meant)
        return sorted(found, key=lambda each: each.seconds)

    def read(self) -> None:
        for entry in os.scandir(self._folder):
            if entry.name.endswith(".records"):
                for record in self._new_in(entry):
                    # The program can write into the folder too.
                    with suppress(KeyError, TypeError, IndexError, AttributeError):
                        self._take(entry.name, record)

    def _new_in(self, entry: os.DirEntry[str]) -> Iterator[Record]:
        with open(entry, "rb") as file:
            file.seek(self._read_up_to.get(entry.name, 0))
            while (line := file.readline(1 << 20)).endswith(b"\n"):
                self._read_up_to[entry.name] = file.tell()
                with suppress(ValueError, SyntaxError):
                    yield ast.literal_eval(line.decode().strip())

    def _take(self, process: str, record: Record) -> None:
        part = self._respell(record["part"])
        match record["type"]:
            case "error" | "caught":
                self.tests |= {part} if record.get("is_test") else set()
                self._add(replace(self._failure(record), fate=Fate[record["fate"]]))
            case "exit":
                self.exits.append(replace(self._failure(record), kind=EXIT))
                self.positions.pop(process, None)
            case "finished":
                self._ended_well.add(part)
                self.positions.pop(process, None)
            case "passed":
                self._passed_tests.add(part)
            case "warning" if len(self.warnings) < _MOST_WARNINGS:
                frames, seconds = self._frames(record["frames"]), record["time"] - self._began
                self.warnings.append(SaidWarning(record["message"], frames, part, seconds))
            case "position":
                stacks = [list(self._frames(stack)) for stack in record["stacks"]]
                self.positions[process] = Position(stacks, record["is_importing"])
            case "asks":
                self.asks = True
            case "visit":
                self.visited[record["port"]] = record["is_done"]
                if record["is_done"]:
                    self.visited_at = record["time"] - self._began
            case "gpus":
                self.gpus[process] = record

    def _add(self, new: Failure) -> None:
        """One that was printed and then raised again, or wrapped, counts once, for its worst."""
        told = {_identity(each) for each in new.chain}
        earlier = [each for each in self._errors if _identity(each) in told]
        if any(each.fate.value > new.fate.value for each in earlier):
            return
        same_part = (each for each in earlier if each.part == new.part or each.fate is Fate.CAUGHT)
        for each in list(same_part):
            self._errors.remove(each)
        if len(self._errors) < _MOST_FAILURES or new.fate is Fate.FATAL:
            self._errors.append(new)

    def _frames(self, rows: list[list[Any]]) -> tuple[Frame, ...]:
        frames = (Frame(*row) for row in rows)
        return tuple(frame._replace(file=self._respell(frame.file)) for frame in frames)

    def _failure(self, record: Record) -> Failure:
        failure = _unwrapped(self._exception(record))
        return replace(
            failure,
            text=_as_printed(failure),
            part=self._respell(record["part"]),
            seconds=record["time"] - self._began,
            loaded=frozenset(record["loaded"]),
            values=record["values"],
            request=record.get("request", ""),
        )

    def _exception(self, record: Record) -> Failure:
        frames = tuple(map(_with_code, self._frames(record["frames"])))
        kind, message = record["classes"][0].rpartition(".")[2], self._respell(record["message"])
        cause = record["cause"] and self._exception(record["cause"])
        if _REMOTE_TRACEBACK.fullmatch(kind):  # a worker's error comes to its parent as text
            return failure_in(message.strip("\n\"'"))
        return Failure(kind, message, frames, cause, classes=tuple(record["classes"]))


def _identity(failure: Failure) -> tuple[object, ...]:
    return failure.kind, failure.message, failure.frames[-1:]


def _with_code(frame: Frame) -> Frame:
    code = "" if frame.cell else linecache.getline(frame.file, frame.line)
    return frame._replace(code=code.strip()[:500])


def _unwrapped(failure: Failure) -> Failure:
    """Keras, AutoGraph and pools of workers raise an error again inside other words or frames."""
    if not failure.cause:
        return failure
    inner = _unwrapped(failure.cause)
    said = inner.message.strip().partition("\n")[0]
    is_again = inner.kind == failure.kind or failure.kind.endswith(("StagingError", "Group"))
    if not (is_again and said and (said in failure.message or "Group" in failure.kind)):
        return replace(failure, cause=inner)
    more = [frame for frame in inner.frames if frame not in failure.frames]
    shared = [frame for frame in inner.frames if frame in failure.frames]
    outer = [frame for frame in failure.frames if frame not in shared[-1:] or more]
    frames = (*outer, *more) if more else failure.frames
    return replace(inner, frames=frames, classes=inner.classes or failure.classes)


def _as_printed(failure: Failure) -> str:
    lines = []
    for each in reversed(failure.chain):
        lines.append("Traceback (most recent call last):")
        for frame in each.frames:
            place = f"{frame.file}, cell {frame.cell}" if frame.cell else frame.file
            lines.append(f'  File "{place}", line {frame.line}, in {frame.function}')
            lines += [f"    {frame.code}"] if frame.code else []
        name = each.classes[0].removeprefix("builtins.") if each.classes else each.kind
        lines.append(f"{name}: {each.message}\n")
    return "\n".join(lines)
