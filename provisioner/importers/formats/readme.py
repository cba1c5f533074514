"""A README's statements of what it needs: ffmpeg, `TensorFlow 1.14`, `Python 3.6 or later`."""

import re
from pathlib import Path

from packaging.specifiers import SpecifierSet

from provisioner.catalog.modules import distributions_of
from provisioner.catalog.releases import version_key
from provisioner.importers.formats import pip_commands, system_packages
from provisioner.importers.listing import Entry, Listing
from provisioner.importers.rules import is_tensorflow
from provisioner.system.files import read_text

_STATEMENT = re.compile(
    r"\b(?P<name>tensorflow|keras|python)(?:[-_ ]gpu)?(?:\]\([^)\s]{0,200}\))?[\s*`:(|]{0,6}+"
    r"(?:version:? ?)?(?P<operator>[>=~]{0,2}|≥) ?[vr]?"
    r"(?P<major>\d)\.(?P<minor>\d{1,2}|x)\b(?P<patch>\.\d{1,2}\b)?(?:\.[x*])?"
    r"(?:(?:,|,? and|,? or| ?/) ?(?P<last>\d\.\d{1,2})\b(?:\.[\dx]{1,2}\b)?){0,30}"
    r"(?P<onwards>[*`)]{0,3} ?"
    r"(?:\+|(?:or|and) (?:later|newer|higher|above|greater|up)|(?:-|to) ?\d))?",
    re.I,
)
# A sentence about what doesn't work, about another project, or about what was true once.
_NOT_A_REQUIREMENT = re.compile(
    r"\b(not|no longer|unsupported|incompatible|deprecated|instead|updated?|ported|older)\b|n't"
    r"|\b20\d\d\W{1,7}\d\d\b",
    re.I,
)


def read(path: Path, listing: Listing) -> None:
    text = read_text(path).replace("\xa0", " ").replace("\\\n", " ")
    listing.offered += [e for e in pip_commands.named_by(text, path) if not is_tensorflow(e.name)]
    for sentence in re.split(r"\n|(?<=[\w)])\. ", text):
        if len(sentence) < 2000 and not _NOT_A_REQUIREMENT.search(sentence):
            system_packages.read_sentence(sentence, path, listing)
            for found in _STATEMENT.finditer(sentence):
                listing.stated.append(_entry(found, path))


def offered_for(module: str, offered: list[Entry]) -> Entry | None:
    """The one of a README's packages that holds the module, by the table or by their names."""
    names = {_bare(name) for name in (module.partition(".")[0], *distributions_of(module))}
    return next((e for e in offered if not names.isdisjoint(map(_bare, e.aliases))), None)


def as_line(entry: Entry) -> str:
    """As a requirement."""
    if entry.url:
        return f"{entry.name} @ {entry.url}" if entry.name else entry.url
    return entry.written


def _bare(name: str) -> str:
    return re.sub(r"^py(thon)?[-_]|[-_]py(thon)?$|[-_.]", "", name.lower())


def _entry(found: re.Match[str], path: Path) -> Entry:
    series = f"{found['major']}.{found['minor']}"
    is_floor = found["operator"].startswith((">", "≥"))
    # People write "TensorFlow 2.0" for any TensorFlow 2.
    is_loose_zero = found["minor"] == "0" and found["operator"] != "==" and not found["patch"]
    if found["minor"].lower() == "x" or is_loose_zero:
        versions = f">={found['major']}" if is_floor else f"=={found['major']}.*"
    elif found["onwards"] or is_floor:
        versions = f">={series}"
    elif found["last"] and found["name"].lower() != "python":
        major, minor = max(map(version_key, (series, found["last"])))
        versions = f">={min(series, found['last'], key=version_key)},<{major}.{minor + 1}"
    else:
        versions = f"=={series}.*"
    written = f"{found['name']} {found['operator']}{series}{found['patch'] or ''}"
    written += f" to {found['last']}" if found["last"] else ""
    return Entry(found["name"].lower(), written, path, SpecifierSet(versions))
