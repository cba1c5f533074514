"""Reading what runtime/recorder/ writes in each Python of a run."""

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
_LONGEST_RECORD = 1 << 20  # bytes
_LONGEST_CODE_LINE = 500  # characters
_REMOTE_TRACEBACK = re.compile(r"_?RemoteTraceback")


class Position(NamedTuple):
    """Where one process is now."""

    stacks: list[list[Frame]]  # the user's frames, for each thread that has some
    is_importing: bool


class RecordedWarning(NamedTuple):
    """A warning that the program gave, through `warnings` or `logging`."""

    message: str
    frames: tuple[Frame, ...]  # the outermost first
    part: str  # the test, or else the process by its arguments
    seconds: float  # into the run


class Records:
    """The records of one run. `read` takes in what has been written since it was last called."""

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
        """Put the recorder and its settings into `folder`, where the run's records will go too.

        `positions` and `gpus` ask for those records while the program runs. `respell` gives the
        project's own path for one in a trial's copy of it. Python 3.8 or later refuses to write
        into the first `protected` folder, outside the second. A web app is asked for its first
        page, and then for the paths in `visits`.
        """
        self._folder = folder
        self._respell = respell
        self._began = time.time()
        self._read_up_to: dict[str, int] = {}  # by file, the offset of its next record
        self._errors: list[Failure] = []
        self._passed_tests: set[str] = set()
        self._ended_well: set[str] = set()  # processes, by their arguments
        self.exits: list[Failure] = []  # of processes that chose to end with an error
        # Of processes that may have raised SystemExit themselves, with a status that isn't known.
        self.unknown_exits: list[Failure] = []
        self.warnings: list[RecordedWarning] = []
        self.positions: dict[str, Position] = {}  # by process, until its end is recorded
        self.tests: set[str] = set()  # those that failed
        self.asks = False  # whether the program read an answer from the terminal
        self.gpus: dict[str, Record] = {}  # by process, the last that was noted
        self.visited: dict[int, bool] = {}  # by a web app's port, whether its visit is over
        self.visited_at = math.inf  # when the last visit ended, in seconds into the run

        (folder / RECORDER).mkdir(exist_ok=True)
        for module in (RUNTIME_DIR / "recorder").glob("*.py"):
            shutil.copyfile(module, folder / RECORDER / module.name)
        shutil.copyfile(RUNTIME_DIR / "visitor.py", folder / "_provision_visitor.py")
        (folder / "visits").write_text("\n".join(visits), "ascii")
        if positions:
            (folder / "positions").touch()
        if gpus:
            (folder / "gpus").touch()
        if protected:
            (folder / "protected").write_bytes(b"\0".join(map(os.fsencode, protected)))
        linecache.clearcache()  # a trial's packages have the paths of the last one's

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables for the run.

        They make the hook start the recorder, and let its visitor run a Streamlit script.
        """
        return {RECORDS: str(self._folder), "STREAMLIT_SERVER_SCRIPT_HEALTH_CHECK_ENABLED": "true"}

    @property
    def finished(self) -> frozenset[str]:
        """The tests and processes that ended well, or for which no record says otherwise."""
        return frozenset(self._ended_well | (self._passed_tests - self.tests))

    @property
    def errors(self) -> list[Failure]:
        """The run's errors, in the order in which they happened.

        Those of a test that passed are left out, since it had expected them.
        """
        passed = self._passed_tests - self.tests
        unexpected = (each for each in self._errors if each.test_or_process not in passed)
        return sorted(unexpected, key=lambda each: each.seconds)

    def read(self) -> None:
        """Take in the records that each process has written since the last call.

        A malformed record is passed over.
        """
        for entry in os.scandir(self._folder):
            if entry.name.endswith(".records"):
                for record in self._new_in(entry):
                    # The program can write into the folder too, so a record may be malformed.
                    with suppress(KeyError, TypeError, IndexError, AttributeError):
                        self._take(entry.name, record)

    def _new_in(self, entry: os.DirEntry[str]) -> Iterator[Record]:
        """Yield the unread records of one process's file. A half-written line is left for later."""
        with open(entry, "rb") as file:
            file.seek(self._read_up_to.get(entry.name, 0))
            while (line := file.readline(_LONGEST_RECORD)).endswith(b"\n"):
                self._read_up_to[entry.name] = file.tell()
                with suppress(ValueError, SyntaxError):
                    yield ast.literal_eval(line.decode().strip())

    def _take(self, process: str, record: Record) -> None:
        """Store one record where its type belongs. `process` is the name of the file it was in."""
        part = self._respell(record["part"])
        match record["type"]:
            case "error" | "caught":
                if record.get("is_test"):
                    self.tests.add(part)
                self._add_error(replace(self._failure(record), fate=Fate[record["fate"]]))
            case "exit":
                self.exits.append(replace(self._failure(record), kind=EXIT))
                self.positions.pop(process, None)
            case "unknown-exit":
                self.unknown_exits.append(replace(self._failure(record), kind=EXIT))
                self._ended_well.add(part)
                self.positions.pop(process, None)
            case "finished":
                self._ended_well.add(part)
                self.positions.pop(process, None)
            case "passed":
                self._passed_tests.add(part)
            case "warning" if len(self.warnings) < _MOST_WARNINGS:
                frames = self._frames(record["frames"])
                seconds = record["time"] - self._began
                self.warnings.append(RecordedWarning(record["message"], frames, part, seconds))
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

    def _add_error(self, new: Failure) -> None:
        """Keep an error, in place of earlier records of it or of its causes.

        An error that was printed and then raised again, or wrapped in another, counts once, with
        the worst of its fates. One that ended another test or process stays beside it. Past a
        limit, only fatal errors are added.
        """
        identities = {_identity(each) for each in new.chain}
        earlier = [each for each in self._errors if _identity(each) in identities]
        if any(each.fate.value > new.fate.value for each in earlier):
            return

        for each in earlier:
            if each.test_or_process == new.test_or_process or each.fate is Fate.CAUGHT:
                self._errors.remove(each)
        if len(self._errors) < _MOST_FAILURES or new.fate is Fate.FATAL:
            self._errors.append(new)

    def _frames(self, rows: list[list[Any]]) -> tuple[Frame, ...]:
        """Turn a record's rows into frames, with the project's own paths for a trial's."""
        frames = (Frame(*row) for row in rows)
        return tuple(frame._replace(file=self._respell(frame.file)) for frame in frames)

    def _failure(self, record: Record) -> Failure:
        """Return the failure that a record of an error or an exit describes, with its context."""
        failure = _unwrapped(self._exception(record))
        return replace(
            failure,
            text=_as_printed(failure),
            test_or_process=self._respell(record["part"]),
            seconds=record["time"] - self._began,
            loaded=frozenset(record["loaded"]),
            values=record["values"],
            request=record.get("request", ""),
        )

    def _exception(self, record: Record) -> Failure:
        """Return just the exception in a record: its kind, message, frames and chain of causes.

        A worker's traceback that a pool passes on as text gives the error that this text shows.
        """
        frames = tuple(map(_with_code, self._frames(record["frames"])))
        kind = record["classes"][0].rpartition(".")[2]
        message = self._respell(record["message"])
        cause = self._exception(record["cause"]) if record["cause"] else None
        if _REMOTE_TRACEBACK.fullmatch(kind):  # a worker's error comes to its parent as text
            return failure_in(message.strip("\n\"'"))
        return Failure(kind, message, frames, cause, classes=tuple(record["classes"]))


def _identity(failure: Failure) -> tuple[object, ...]:
    """Return what two records of one error share: its kind, message and innermost frame."""
    return failure.kind, failure.message, failure.frames[-1:]


def _with_code(frame: Frame) -> Frame:
    """Return the frame with its line of code read from its file. A notebook's cell gets none."""
    code = "" if frame.cell else linecache.getline(frame.file, frame.line)
    return frame._replace(code=code.strip()[:_LONGEST_CODE_LINE])


def _unwrapped(failure: Failure) -> Failure:
    """Return the failure, with each error that only wraps its cause replaced by that cause.

    Keras, AutoGraph and pools of workers raise an error again inside other words or frames. The
    result has the frames of both.
    """
    if not failure.cause:
        return failure
    inner = _unwrapped(failure.cause)
    if not _only_wraps(failure, inner):
        return replace(failure, cause=inner)
    frames = failure.frames + tuple(f for f in inner.frames if f not in failure.frames)
    return replace(inner, frames=frames, classes=inner.classes or failure.classes)


def _only_wraps(outer: Failure, inner: Failure) -> bool:
    """Whether the error `outer` is just its cause `inner`, raised again."""
    first_line = inner.message.strip().partition("\n")[0]
    is_a_wrapping_kind = outer.kind == inner.kind or outer.kind.endswith(("StagingError", "Group"))
    if not (is_a_wrapping_kind and first_line):
        return False
    # An exception group doesn't repeat its members' messages.
    return first_line in outer.message or "Group" in outer.kind


def _as_printed(failure: Failure) -> str:
    """Return the failure as Python would print it, after the tracebacks of its causes."""
    lines = []
    for each in reversed(failure.chain):
        lines.append("Traceback (most recent call last):")
        for frame in each.frames:
            place = f"{frame.file}, cell {frame.cell}" if frame.cell else frame.file
            lines.append(f'  File "{place}", line {frame.line}, in {frame.function}')
            if frame.code:
                lines.append(f"    {frame.code}")
        name = each.classes[0].removeprefix("builtins.") if each.classes else each.kind
        lines.append(f"{name}: {each.message}\n")
    return "\n".join(lines)
