"""Keeping a later `pip install` from undoing what makes TensorFlow work."""

import os
import re
import shutil
from pathlib import Path

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.caps import Cap, caps_for
from provisioner.catalog.components import CUDA_SERIES, components
from provisioner.catalog.names import canonical
from provisioner.engines.settings import pip_options
from provisioner.environment.locked import LockedEnvironment
from provisioner.python_env.distributions import installed_in
from provisioner.system.files import replacing, write_atomic
from provisioner.system.prefix import OWN_FOLDER
from provisioner.system.urls import local_path, redact

_MARK = "# Written by provision."
# A line of METADATA that requires TensorFlow: the distribution's name, and the rest of the line.
_WANTS_TENSORFLOW = re.compile(r"\n(?i:Requires-Dist: *(tensorflow(?:[-_][cg]pu)?))(?![\w.-])(.*)")
# Our file's URL in pip's settings, wherever the environment was when it was written.
_OUR_URL = rf"file:\S+/{OWN_FOLDER}/constraints\.txt"
# In pip's settings: the first line of the option `constraint`, and the indent of any option.
_CONSTRAINT_OPTION = re.compile(r"^[ \t]*constraint[ \t]*[=:].*", re.MULTILINE | re.IGNORECASE)
_INDENT = re.compile(r"^[ \t]*(?=[^\s#;])", re.MULTILINE)


def constrain_pip(environment: LockedEnvironment) -> None:
    """Write pip's constraints for one of our environments, and its stand-ins for TensorFlow."""
    locked = {name: package.version for name, package in environment.here.of("pip").items()}
    ignored = {*environment.request.ignored_caps, *components()["cudnn"].conda}
    caps = caps_for(environment.release, environment.here.platform, ignored=ignored)

    distribution = next((name for name in locked if name in DISTRIBUTIONS), "")
    aliases = _declare_aliases(environment.site_packages, distribution, environment.tensorflow)
    write_pip_constraints(environment.prefix, locked, caps, aliases)


def constraints_path(prefix: Path) -> Path:
    """Return an environment's file of constraints for pip."""
    return prefix / OWN_FOLDER / "constraints.txt"


def pip_settings_path(prefix: Path) -> Path:
    """Return an environment's own file of pip's settings, which names the constraints."""
    return prefix / ("pip.ini" if os.name == "nt" else "pip.conf")


def write_pip_constraints(
    prefix: Path, locked: dict[str, str], caps: list[Cap], aliases: list[str]
) -> None:
    """Write an environment's file of constraints, and make its pip use that.

    `locked` has the versions of the lock's PyPI packages, by name. `aliases` are the other
    TensorFlow distributions that pip takes for installed, which therefore mustn't be forbidden.
    """
    constraints = constraints_path(prefix)
    config = pip_settings_path(prefix)
    settings = _read_settings(config)
    text = _constraints_text(locked, caps, aliases)
    # pip takes the option from one file only. If the user has set it in this one, they have hidden
    # the other files' themselves.
    if not _names_constraints(_without_our_constraints(settings)):
        text += _including(pip_options().get("constraint", "").split())
    write_atomic(constraints, text)
    _write_settings(config, _with_constraints(settings, constraints))


def are_settings_edited(prefix: Path, original: Path | None) -> bool:
    """Whether an environment's pip has settings that differ from `original` by more than our edit.

    `original` is the file as it was before we named the constraints, or None if there was none.
    """
    config = pip_settings_path(prefix)
    if not config.is_file():
        return False
    before = _read_settings(original) if original else f"{_MARK}\n"
    after = _with_constraints(before, constraints_path(prefix))
    return _read_settings(config) not in (before, after)


def remove_constraints_from_settings(prefix: Path) -> None:
    """Take our file of constraints out of an environment's settings for pip, and leave the rest."""
    config = pip_settings_path(prefix)
    _write_settings(config, _without_our_constraints(_read_settings(config)))


def _without_our_constraints(settings: str) -> str:
    """Return the text of pip's `settings` without our file of constraints."""
    # The whole option goes if ours is its only file. An indented line below may name another.
    whole_option = rf"^constraint = {_OUR_URL}\n(?!\n*[ \t])"
    text = re.sub(whole_option, "", settings, flags=re.MULTILINE)
    return re.sub(rf" ?{_OUR_URL}", "", text)


def _names_constraints(settings: str) -> bool:
    """Whether the text of pip's `settings` sets the option `constraint` for `pip install`."""
    sections = (_section(name, settings) for name in ("install", "global"))
    return any(section and _CONSTRAINT_OPTION.search(section[0]) for section in sections)


def _including(places: list[str]) -> str:
    """Return lines that include the user's own files of constraints, given as paths or URLs.

    One that can't be included gets a comment instead.
    """
    lines = []
    for place in places:
        url = place if re.match(r"(?i)(https?|file):", place) else Path(place).absolute().as_uri()
        if redact(url) != url:
            lines.append(f"# {redact(url)} is left out, since its address holds a secret.")
        elif url.startswith("file:") and not os.path.isfile(local_path(url)):
            lines.append(f"# {url} is left out, since pip stops at a file that is missing.")
        else:
            lines += ["# From `constraint` in your own settings for pip.", f"-c {url}"]
    return "".join(f"{line}\n" for line in lines)


def _constraints_text(locked: dict[str, str], caps: list[Cap], aliases: list[str]) -> str:
    """Return constraints that hold the caps, pin TensorFlow and cuDNN, and forbid their rivals.

    `locked` has the versions of the lock's PyPI packages, by name. The TensorFlow distributions in
    `aliases` aren't forbidden. No version meets `<0`, so that forbids a package.
    """
    cudnn = components()["cudnn"]
    pinned = [name for name in locked if name in DISTRIBUTIONS or cudnn.is_in(name)]
    lines = [f"{_MARK} pip refuses to cross these; `provision add` explains a refusal."]
    lines += [f"{cap}  # {cap.reason}" for cap in caps]
    lines += [f"{name}=={locked[name]}" for name in pinned]

    lines += ["# These would overwrite the files of this environment's TensorFlow."]
    lines += [f"{name}<0" for name in sorted(DISTRIBUTIONS - {*locked, *aliases})]

    cudnn_wheel = next((name for name in locked if cudnn.is_in(name)), None)
    if cudnn_wheel:
        other_wheels = {cudnn.wheel(series) for series in CUDA_SERIES} - set(locked)
        lines += [f"# These would overwrite the files of {cudnn_wheel}."]
        lines += [f"{name}<0" for name in sorted(other_wheels)]
    return "\n".join(lines) + "\n"


def _read_settings(config: Path) -> str:
    """Return the text of a file of pip's settings, or the start of a new one if there is none."""
    return config.read_text("utf-8", "surrogateescape") if config.exists() else f"{_MARK}\n"


def _write_settings(config: Path, text: str) -> None:
    """Replace a file of pip's settings. It may hold a password, so it keeps its permissions."""
    with replacing(config) as draft:
        if config.exists():
            shutil.copymode(config, draft)
        draft.write_bytes(text.encode("utf-8", "surrogateescape"))


def _with_constraints(settings: str, constraints: Path) -> str:
    """Return the text of pip's `settings`, changed so that `pip install` reads `constraints`.

    All that the user wrote stays, their own files of constraints too. If they have turned our line
    into a comment, it stays one.
    """
    url = constraints.as_uri()  # pip splits the value at spaces, so a path wouldn't do
    if re.search(_OUR_URL, settings):
        return re.sub(_OUR_URL, lambda _: url, settings)

    # An option in [install] would hide the one in [global], so ours joins the one that counts.
    install = _section("install", settings)
    for section in (install, _section("global", settings)):
        if section is None:
            continue
        if option := _CONSTRAINT_OPTION.search(settings, section.start(), section.end()):
            return f"{settings[: option.end()]} {url}{settings[option.end() :]}"

    if install is None:
        return f"{settings}\n[install]\nconstraint = {url}\n"
    before = settings[: install.end("header")]
    after = settings[install.end("header") :]
    # If the next option were indented further than ours, pip would read it as more of our value.
    next_indent = _INDENT.search(after)
    indent = next_indent[0] if next_indent else ""
    return f"{before}\n{indent}constraint = {url}{after}"


def _section(name: str, settings: str) -> re.Match[str] | None:
    """Find a section in the text of pip's settings: its `header` line, and all up to the next."""
    return re.search(rf"^(?P<header>[ \t]*\[{name}\].*)(\n(?![ \t]*\[).*)*", settings, re.MULTILINE)


def _declare_aliases(site_packages: Path, distribution: str, version: str) -> list[str]:
    """Give pip an empty stand-in for each other TensorFlow distribution that a package asks for.

    `distribution` and `version` are those of the TensorFlow that is installed. Returns the other
    distributions' names.
    """
    installed = installed_in(site_packages)
    wanted: set[str] = set()
    for package in installed.values():
        wanted |= _tensorflows_required(package.info / "METADATA")
    wanted.discard(distribution)

    for name in wanted - set(installed):
        _write_stand_in(site_packages, name, version, met_by=distribution)
    return sorted(wanted)


def _tensorflows_required(metadata: Path) -> set[str]:
    """Return the TensorFlow distributions that a package's METADATA requires, extras aside."""
    if not metadata.is_file():
        return set()
    requirements = _WANTS_TENSORFLOW.findall(metadata.read_text("utf-8", "replace"))
    return {canonical(name) for name, rest in requirements if "extra" not in rest}


def _write_stand_in(site_packages: Path, name: str, version: str, *, met_by: str) -> None:
    """Write a .dist-info with no package behind it, so that pip takes `name` for installed.

    `met_by` is the distribution that serves in its place.
    """
    info = site_packages / f"{name.replace('-', '_')}-{version}.dist-info"
    metadata = (
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        f"Summary: Met by {met_by}; holds no files\n"
    )
    files = {"METADATA": metadata, "INSTALLER": "provision\n"}
    files["RECORD"] = "".join(f"{info.name}/{file},,\n" for file in (*files, "RECORD"))
    for file, text in files.items():
        write_atomic(info / file, text)
