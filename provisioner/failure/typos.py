"""Telling a slip of the fingers from a name that another version may have."""

import re
import sys
from collections.abc import Iterable
from difflib import SequenceMatcher

from provisioner.catalog.api_names import known_names
from provisioner.catalog.modules import known_modules, module_is

_SHORTEST_WORD = 4
_SHORTEST_MODULE = 5  # shorter names of real packages are often one letter apart
_SHORTEST_API_NAME = 8  # so are TensorFlow's shorter names, such as `ifft2d` and `irfft2d`


def is_a_slip(word: str, meant: str) -> bool:
    """Whether `word` may be a typo for `meant`.

    It may if the two are the same but for case, once at most one letter is left out of each. That
    covers a letter more, less, different or moved, and also equal words. A very short word is never
    taken for a typo.
    """
    word = word.lower()
    meant = meant.lower()
    if len(word) < _SHORTEST_WORD or abs(len(word) - len(meant)) > 1:
        return False
    return not _shortened_forms(word).isdisjoint(_shortened_forms(meant))


def _shortened_forms(word: str) -> set[str]:
    """Return the word itself, and each form of it with one letter left out."""
    return {word} | {word[:index] + word[index + 1 :] for index in range(len(word))}


def _has_same_letters(word: str, name: str) -> bool:
    """Whether two names differ at most in the case and order of their letters."""
    return sorted(word.lower()) == sorted(name.lower())


def name_meant(word: str, names: Iterable[str], likelier: Iterable[str] = ()) -> str:
    """Return the one of `names` that `word` is most likely a typo for, or "".

    Of names that are equally like it, one that is among `likelier` wins.
    """
    preferred = set(likelier)

    def likeness(name: str) -> tuple[object, ...]:
        """Rank a name by how like the mistyped word it is. The same first letter counts most."""
        ratio = SequenceMatcher(None, word.lower(), name.lower()).ratio()
        return name[0] == word[0], ratio, _has_same_letters(word, name), name in preferred, name

    slips = (name for name in names if name != word and is_a_slip(word, name))
    return max(slips, key=likeness, default="")


def api_name_meant(module: str, word: str, suggested: str = "") -> str:
    """Return the name that `word` may be a typo for, in a `module` such as `tf.nn`; or "".

    `suggested` is the name that Python's error offers, if any. The result is undotted, and may be a
    name of another module. The catalog's table leaves out the names that every version of their
    module has, such as `rfft2d` of `tf.signal`. So it can't show that `word` is no real name, nor
    that a listed one is the nearest, and only a slip that is hard to mistake counts.
    """
    in_module = known_names(module)
    if word in in_module:
        return ""
    if word in known_names():  # it is real elsewhere, so only its case can be wrong
        other_cases = [n for n in in_module if n[0] == word[0] and n.lower() == word.lower()]
        return name_meant(word, other_cases)

    if is_a_slip(word, suggested):  # Python has seen all of the module's names
        return suggested
    names = (name for name in known_names() if not _may_be_siblings(word, name))
    return name_meant(word, names, likelier=in_module)


def _may_be_siblings(word: str, name: str) -> bool:
    """Whether two similar names may both be real, as `fft2d` and `rfft2d` are.

    They may if they have other digits, or if they are short and start differently. They may not if
    they differ only in the case or order of their letters.
    """
    if _has_same_letters(word, name):
        return False
    if re.findall(r"\d", word) != re.findall(r"\d", name):
        return True
    # Functions take prefixes, as in `ifft` and `irfft`. A class takes one letter, as in `Nadam`.
    start = word[:1] if word[0].isupper() else word[:2]
    return len(word) < _SHORTEST_API_NAME and not name.startswith(start)


def module_meant(top: str, others: Iterable[str] = ()) -> str:
    """Return the well-known module that the top-level name `top` is a typo for, or "".

    `others` are more modules that count as known. Strangers register such misspelt names as
    packages. A known module is no typo, and nor is its compiled part, such as `_yaml`.
    """
    known = {*known_modules(), *sys.stdlib_module_names, *others}
    if top in known or top.removeprefix("_") in known or module_is(top, "standard"):
        return ""

    if len(top) < _SHORTEST_MODULE:
        # Only letters in the wrong order count.
        known = {name for name in known if sorted(name) == sorted(top)}
    return name_meant(top, known)
