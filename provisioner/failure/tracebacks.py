"""The error that ended a run, read from what it printed."""

import os
import re
from collections import deque
from dataclasses import dataclass, replace

from provisioner.failure.failure import CRASH, EXIT, Failure, Frame

_LONGEST_LINE = 2_000
_MESSAGE_LINES = 60
_LINES_AFTER = 100  # a program that printed more after a traceback had got over it
_STYLE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_FRAME = re.compile(
    r'(?P<indent> *)(?:File "(?P<file>[^"]+)", line (?P<line>\d{1,9})(?:,? in (?P<function>\S+))?'
    # TensorFlow's own form before 2.7, and pytest's.
    r"|(?P<file2>\S[^:]*(?::\\[^:]*)?\.py):(?P<line2>\d{1,9})(?:: in)? (?P<function2>[\w<>]+)"
    r"(?: +\*+)?$)"
)
_IN_A_CELL = re.compile(r"(.*\.ipynb), cell (\d{1,9})", re.I)
_RAISED = re.compile(r"(?P<indent> *)(?:E +)?(?P<kind>[A-Za-z_][\w.<>]*)(?::(?: (?P<text>.*))?)?$")
_USUAL_KIND = re.compile(r"(Error|Exception|Exit|Interrupt|Warning|NotFound|Conflict)$")
_HEADER = "Traceback (most recent call last)"
_LINK = ("During handling of the above exception", "The above exception was the direct cause")
_ASIDE = re.compile(r"Exception ignored|Error in atexit|Exception in thread")
_WRAPPING = re.compile(r"in (user|converted) code:")
# TensorFlow's own log, which warns of much that does no harm.
_LOGGED = re.compile(r"([\d-]{10} [\d:.]+ [IWE] |[IWE]\d{4} |WARNING:)")
_ESCAPE = re.compile(r"\\u[0-9a-f]{4}|\\x[89a-f][0-9a-f]")
_FATAL = re.compile(r"(?:Fatal Python error|Windows fatal exception): (.*)")
# On Windows, faulthandler also reports exceptions that a library goes on to handle.
_UNSURVIVABLE = re.compile(
    r"Fatal Python error: |Windows fatal exception: (access viol|stack over)"
)
# People often paste only a traceback's last line, and a notebook prints its frames another way.
_ERROR_LINE = re.compile(r'^[ \t">]*(?:\w+\.)*(\w*(?:Error|Exception)): (.*(?:\n.*){0,10})', re.M)
_NOTEBOOK_FRAME = re.compile(
    r"^(?:File )?(Cell In|<ipython|\S.{0,300}?\.py)\S*,? .*$", re.MULTILINE
)
ABOUT_A_CHILD = re.compile(
    r"CalledProcessError|BrokenProcessPool|TerminatedWorker|ChildFailed|subprocess|os\.system"
    r"|return_?code|exit ?code|exit status|exited",
    re.I,
)


@dataclass
class _Printed:
    """One traceback, and the lines on which it starts and its error stands."""

    failure: Failure
    start: int
    end: int
    is_aside: bool


def failure_in(errors: str, output: str = "", ending: str = "") -> Failure:
    """`ending` says how the process ended, if a signal or a crash did that."""
    streams = [_lines(errors), _lines(output)]
    for lines in streams:
        found = _crash(lines, ending) or (None if ending else _last_error(lines))
        if found:
            return found
    said = ([line for line in lines if line.strip()][-_LINES_AFTER:] for lines in streams[::-1])
    last = [line for lines in said for line in lines if ending or not _LOGGED.match(line)][-20:]
    text = "\n".join(last)
    return Failure(
        CRASH if ending else EXIT, ending or "".join(last[-1:]) or "no message", text=text
    )


def is_a_list_of_errors(text: str) -> bool:
    """As on a web page that ends in related questions. Its own error is then the first."""
    errors = {line for line in text.splitlines() if _ERROR_LINE.match(line)}
    return len(errors) > 2 and "Traceback (most recent" not in text


def pasted_failure(text: str) -> Failure | None:
    """The last error in a log that someone has pasted, if it shows one."""
    if (failure := failure_in(text)).kind != EXIT:
        return failure
    if is_a_list_of_errors(text) and (first := _ERROR_LINE.search(text)):
        return Failure(first[1], first[2].partition("\n")[0], text=first[0].partition("\n")[0])
    if not (last := deque(_ERROR_LINE.finditer(text), 1)):
        return None
    _, header, trace = text[: last[0].start()].rpartition("Traceback (most recent")
    frames = (Frame(file, 0) for file in _NOTEBOOK_FRAME.findall(trace if header else ""))
    return Failure(last[0][1], last[0][2], tuple(frames), text=last[0][0])


def _lines(text: str) -> list[str]:
    lines = (line[:_LONGEST_LINE] for line in text.splitlines())
    # An exception group draws a margin beside its tracebacks.
    return [re.sub(r"^ +\| ", "", _STYLE.sub("", line)).rstrip() for line in lines]


def crash_in(text: str) -> Failure | None:
    """That of a Python whose exit status nobody looked at."""
    lines = _lines(text)
    is_fatal = any(_UNSURVIVABLE.match(line) for line in lines)
    return _crash(lines, "") if is_fatal else None


def _crash(lines: list[str], ending: str) -> Failure | None:
    """What faulthandler printed, unless the program went on to raise an error."""
    start = next((n for n in reversed(range(len(lines))) if _FATAL.match(lines[n])), None)
    if start is None or (not ending and any(_HEADER in line for line in lines[start:])):
        return None
    rest = "\n".join(lines[start : start + 1_000])
    stack = rest.partition("Current thread")[2].partition("\n\n")[0]
    frames = [_frame(found) for found in map(_FRAME.match, stack.splitlines()) if found]
    text = "\n".join(lines[max(start - 10, 0) : start + 1])
    return Failure(CRASH, ending or lines[start], tuple(reversed(frames)), text=text)


def _last_error(lines: list[str]) -> Failure | None:
    printed = _tracebacks(lines)
    printed = [each for each in printed if not each.is_aside] or printed
    if not printed or len(lines) - printed[-1].end > _LINES_AFTER + _MESSAGE_LINES:
        return None
    last = printed[-1].failure
    about = f"{last.kind} {last.headline} {''.join(frame.code for frame in last.frames[-1:])}"
    if printed[1:] and ABOUT_A_CHILD.search(about):
        child = printed[-2].failure
        return replace(child, frames=last.frames + child.frames)
    if ABOUT_A_CHILD.search(about):  # one that isn't Python, whose last words say why
        said = [line for line in lines[: printed[-1].start] if not _LOGGED.match(line)][-20:]
        return replace(last, text="\n".join([*said, last.text]))
    return last


def _tracebacks(lines: list[str]) -> list[_Printed]:
    """Each with its causes, which aren't listed by themselves."""
    found: list[_Printed] = []
    frames: list[Frame] = []
    start = indent = 0
    for number, line in enumerate(lines):
        if frame := _FRAME.match(line):
            start, indent = start if frames else number, len(frame["indent"])
            frames.append(_frame(frame))
        elif _HEADER in line and not (frames and _RAISED.match(line)):
            frames = []
        elif not (frames and line):
            continue
        elif len(line) - len(line.lstrip()) > indent or line.startswith(("  [Previous", " ... ")):
            frames[-1] = frames[-1]._replace(code=frames[-1].code or line.strip())
        else:
            raised, has_header = _RAISED.match(line), _HEADER in lines[max(start - 1, 0)]
            if raised and (has_header or _USUAL_KIND.search(raised["kind"])):
                failure = Failure(raised["kind"].rpartition(".")[2], raised["text"] or "")
                _append(found, replace(failure, frames=tuple(frames)), start, number, lines)
            frames = []
    if found:
        _complete(found[-1], lines, len(lines))
    return found


def _append(
    found: list[_Printed], failure: Failure, start: int, end: int, lines: list[str]
) -> None:
    is_aside = any(_ASIDE.search(line) for line in lines[max(start - 2, 0) : start])
    if found:
        before = _complete(found[-1], lines, start)
        between = lines[max(before.end, start - 8) : start]
        if _WRAPPING.search("\n".join(between)) or before.failure.message.startswith(_HEADER):
            # TensorFlow raises an error again, with the original's traceback as its message.
            frames = before.failure.frames + failure.frames
            failure = replace(failure, frames=frames, cause=before.failure.cause)
            start, is_aside = found.pop().start, before.is_aside
        elif any(line.startswith(_LINK) for line in between):
            failure = replace(failure, cause=before.failure)
            start, is_aside = found.pop().start, before.is_aside
    found.append(_Printed(failure, start, end, is_aside))


def _complete(printed: _Printed, lines: list[str], following: int) -> _Printed:
    """Its message goes on up to the next traceback."""
    stop = min(following, printed.end + _MESSAGE_LINES)
    more = (
        line for line in lines[printed.end + 1 : stop] if not line.startswith((_HEADER, *_LINK))
    )
    message = "\n".join([printed.failure.message, *more]).strip()
    text = "\n".join(lines[max(printed.start, stop - 1_000) : stop])
    printed.failure = replace(printed.failure, message=message, text=text)
    return printed


def _frame(found: re.Match[str]) -> Frame:
    file, line, function = (found[key] or found[f"{key}2"] for key in ("file", "line", "function"))
    cell = _IN_A_CELL.fullmatch(file)
    file, number = (cell[1], int(cell[2])) if cell else (file, 0)
    return Frame(_unescaped(file), int(line), function or "", cell=number)


def _unescaped(file: str) -> str:
    """Python escapes the letters of a path that the stream's encoding lacks."""
    plain = _ESCAPE.sub(lambda found: chr(int(found[0][2:], 16)), file)
    return plain if plain != file and os.path.exists(plain) else file
