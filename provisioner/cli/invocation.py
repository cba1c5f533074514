"""The command line that was typed, and whose environment it is about."""

from collections.abc import Sequence
from typing import NamedTuple

# These start the user's program. Their options that take a value tell where it begins.
RUN_A_PROGRAM = {
    "run": ("-n", "--name", "--tf", "--with", "--source", "--python"),
    "fix": ("-n", "--name", "--from", "--tries", "--timeout", "--tf", "--python", "--source",
            "--with", "--override", "--without"),
}  # fmt: skip


class Subject(NamedTuple):
    """The environment that a command examines, where its options don't say."""

    name: str = ""  # one of ours
    root: str = ""  # its project, if that isn't the one around us
    python: str = ""  # someone else's
    is_shared: bool = False  # other programs depend on it, so nothing is installed there


class Invocation(NamedTuple):
    verb: str = ""
    words: tuple[str, ...] = ()  # ours, with the verb
    program: tuple[str, ...] = ()  # what the user's program gets
    subject: Subject = Subject()

    @classmethod
    def of(cls, arguments: Sequence[str]) -> "Invocation":
        verb = ""
        for index, word in enumerate(arguments):
            is_value = index > 0 and arguments[index - 1] in RUN_A_PROGRAM.get(verb, ())
            is_for_linux = verb == "wsl" and arguments[index - 1] == "run" and word[:1] != "-"
            if (
                word == "--"
                or is_for_linux
                or (verb in RUN_A_PROGRAM and not word.startswith("-") and not is_value)
            ):
                return cls(verb, tuple(arguments[:index]), tuple(arguments[index:]))
            if not verb and not word.startswith("-"):
                verb = word
        return cls(verb, tuple(arguments))

    def has(self, *options: str) -> bool:
        return any(word.partition("=")[0] in options for word in self.words if word)

    def value(self, long: str, short: str = "") -> str:
        """The last that an option was given, or "". Loading the parser would slow `run` down."""
        found = ""
        for word, following in zip(self.words, [*self.words[1:], ""], strict=True):
            if word and word in (long, short):
                found = following
            elif word.startswith(f"{long}="):
                found = word.partition("=")[2]
            elif short and word.startswith(short):
                found = word.removeprefix(short)
        return found
