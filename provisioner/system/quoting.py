"""Users' text inside the commands that we suggest or start."""

import os
import re
import shlex

from provisioner.system.shells import current_shell
from provisioner.system.wsl import caller, word_for_the_user


def quoted(text: object) -> str:
    """`text` as one argument in the user's shell."""
    word = word_for_the_user(str(text))
    if called := caller():
        return for_windows(word, called.shell)
    if os.name != "nt":
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w./:-]+", word) else for_windows(word, current_shell()[0])


def for_windows(word: str, shell: str) -> str:
    """An argument for a program. Where it can be, it is the same for cmd and PowerShell."""
    if shell not in ("cmd", "powershell", "pwsh"):
        return shlex.quote(word)
    if re.fullmatch(r"[\w./\\:-]+", word):
        return word
    # No way to pass a double quote works in both. Only markers hold one, and they take either.
    word = word.replace('"', "'")
    # A backslash would escape the closing quote, and a folder is the same with a dot after it.
    word += "." if word.endswith("\\") else ""
    if shell == "cmd":
        return for_cmd(word)
    return for_powershell(word) if re.search("[$`\u201c-\u201e]", word) else f'"{word}"'


def for_cmd(text: str) -> str:
    """For cmd's prompt. Outside the quotes, ^ keeps it from reading %name% as a variable."""
    return '"' + (text.replace("%", '"^%"') if text.count("%") > 1 else text) + '"'


def for_powershell(text: str) -> str:
    # PowerShell takes typographic quotes for quotes too.
    return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", text) + "'"
