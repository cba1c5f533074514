"""Options that several commands share, and checking what was typed into them."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from provisioner.catalog import platforms as catalog
from provisioner.catalog.builds import BUILD_NAMES, DEFAULT_BUILD
from provisioner.errors import ProvisionError, UsageError
from provisioner.problems import Command, Fix, Retry
from provisioner.project.project import Local
from provisioner.project.request import COMPATS, FIELDS, Request
from provisioner.project.requirements import CondaSpec, Requirement, require_plain
from provisioner.project.root import find_root
from provisioner.system.paths import dotted_path
from provisioner.system.prefix import this_platform
from provisioner.system.wsl import in_our_distribution

if TYPE_CHECKING:
    from provisioner.system.host import Host


# The groups of options in a command's help, after the everyday ones.
PACKAGES = "More about packages"
GPUS = "Other GPUs and machines"
FOLDERS = "Folders and output"


def option(help_text: str, *usage: str, group: str | None = None) -> object:
    """`usage` is the option's names, if they aren't the parameter's, and its value's name."""
    names = [word for word in usage if word.startswith("-")]
    metavar = next((word for word in usage if word not in names), None)
    return typer.Option(
        *names, help=help_text, metavar=metavar, show_default=False, rich_help_panel=group
    )


Item = TypeVar("Item")
PLATFORM_NAMES = ", ".join(catalog.platforms())
Words = list[str] | None
PlatformOption = Annotated[
    Words, option(f"{PLATFORM_NAMES}; repeatable.", "--platform", "P", group=GPUS)
]
SourceOption = Annotated[
    Words,
    option(
        "Where CUDA comes from: auto, pip, conda, or none for the CPU only. "
        "For one platform: win-64=none.",
        "--source",
        "SOURCE",
    ),
]
PrefixOption = Annotated[
    Path | None, option("Install here instead of in .provision.", "DIR", group=FOLDERS)
]
CudaDirOption = Annotated[
    list[Path] | None,
    option("Use an installed CUDA toolkit or cuDNN; repeatable.", "DIR", group=FOLDERS),
]
IgnoreCapOption = Annotated[
    Words, option("Allow versions of NAME that are known to break.", "NAME", group=PACKAGES)
]
JsonFlag = Annotated[bool, option("Print the result as JSON.", "--json")]
NameOption = Annotated[
    str, option("The environment, if there are several.", "--name", "-n", "NAME")
]
NoSyncFlag = Annotated[bool, option("Don't install from the lock first.", "--no-sync")]
NoInstallFlag = Annotated[bool, option("Only write the files.", "--no-install")]
NoCudaFlag = Annotated[
    bool,
    option(
        "Leave NVIDIA's libraries out on this machine; the lock keeps them.",
        "--no-cuda",
        group=GPUS,
    ),
]
WslFlag = Annotated[
    bool, option("On Windows, put the environment in WSL2, for TensorFlow after 2.10.", "--wsl")
]
CompatOption = Annotated[
    str, option("Run older code on this release: v1 or keras2.", "KIND", group=GPUS)
]
PatchKernelsFlag = Annotated[
    bool, option("Patch TensorFlow's kernels for an RTX 50.", "--patch-kernels", group=GPUS)
]
CompilerFlag = Annotated[
    bool, option("Add nvcc and a C++ compiler, for custom ops.", "--compiler", group=PACKAGES)
]
GpuOption = Annotated[
    str, option('Plan for this GPU: "RTX 3060", sm_86 or 8.6.', "CARD", group=GPUS)
]
DriverOption = Annotated[str, option("Plan for this driver.", "470.82", group=GPUS)]


def wrong(message: str, *fixes: Fix | str) -> UsageError:
    return UsageError("usage", message, *fixes)


def exclusive(message: str, *flags: str) -> UsageError:
    """For options that don't go together."""
    return wrong(message, *(Fix(f"Leave out {flag}", Retry(without=(flag,))) for flag in flags))


def matching(option: str, value: str, pattern: str, form: str) -> str:
    if value and not re.fullmatch(pattern, value.strip()):
        raise wrong(f"{option} takes {form}, not {value!r}.")
    return value.strip()


def request(root: Path | None = None, **typed: Any) -> Request:
    """From the values of its options, by their fields' names. Folders are stored from `root`."""
    root, date = root or find_root(), "now, or a date such as 2021-06-30"
    readers: dict[str, Callable[[Any], Any]] = {
        "tensorflow": str.strip,
        "python": lambda v: matching("--python", v, r"\d+\.\d+(\.\d+)?", "a version such as 3.8"),
        "sources": sources,
        "platforms": platforms,
        "requirements": lambda v: parsed([_rooted(t.strip(), root) for t in v], Requirement),
        "conda_requirements": lambda v: parsed(v, CondaSpec),
        "channels": lambda v: channels(v, root),
        "as_of": lambda v: matching("--as-of", v.lower(), r"\d{4}-\d\d-\d\d|now", date),
        "overrides": lambda v: parsed(v, Requirement),
        "importable": lambda v: plain([_from_root(text, root) for text in v], "folder"),
        "builds": builds,
        "compat": lambda v: matching(
            "--compat", v.lower(), "|".join(COMPATS), " or ".join(COMPATS)
        ),
        "ignore_caps": lambda v: plain(v, "package name"),
    }
    given = {name: readers.get(name, bool)(value) for name, value in typed.items() if value}
    return replace(Request(""), **given)


def request_in(context: typer.Context, root: Path | None = None) -> Request:
    """What the command's options say of a request's fields."""
    typed = {option.opts[0]: context.params[option.name or ""] for option in context.command.params}
    return request(root, **{name: typed.get(row.flag) for name, row in FIELDS.items()})


def platforms(typed: Words) -> tuple[str, ...]:
    for name in typed or ():
        if name.lower() not in catalog.platforms():
            raise wrong(
                f"provision knows no platform {name!r}.",
                f"Use one of: {PLATFORM_NAMES}. WSL2 counts as Linux.",
            )
    return tuple(dict.fromkeys(name.lower() for name in typed or ()))


def sources(typed: Words) -> dict[str, str]:
    chosen = _by_platform(typed)
    for source in chosen.values():
        if re.fullmatch(r"(cu(da)?-?)?\d[\d.]*", source):
            raise wrong(
                f"--source {source} names a CUDA version, but the TensorFlow release decides that.",
                "--source says where CUDA comes from: auto, pip, conda or none.",
                Fix("See each release's CUDA", Command("versions")),
            )
        if source not in ("auto", "pip", "conda", "none", "system"):
            raise wrong(f"--source takes auto, pip, conda or none, not {source!r}.")
    return {platform: source for platform, source in chosen.items() if source != "auto"}


def builds(typed: Words) -> dict[str, str]:
    chosen = _by_platform(typed)
    for name in set(chosen.values()) - set(BUILD_NAMES):
        raise wrong(f"--build takes {', '.join(BUILD_NAMES)}, not {name!r}.")
    return {platform: name for platform, name in chosen.items() if name != DEFAULT_BUILD}


def _by_platform(typed: Words) -> dict[str, str]:
    """`VALUE` is for every platform, and `PLATFORM=VALUE` wins over it."""
    chosen: dict[str, str] = {}
    for text in sorted(typed or (), key=lambda text: "=" in text):
        platform, _, value = text.lower().rpartition("=")
        chosen |= dict.fromkeys(platforms([platform]) if platform else catalog.platforms(), value)
    return chosen


def local(
    prefix: Path | None,
    cuda_dirs: list[Path] | None,
    cuda: bool | None = None,
    wsl: bool | None = None,
) -> Local:
    if cuda_dirs and cuda is False:
        raise exclusive(
            "--cuda-dir names libraries that --no-cuda leaves out.", "--no-cuda", "--cuda-dir"
        )

    def absolute(path: Path) -> str:
        return os.path.abspath(path.expanduser())

    folders = tuple(map(absolute, cuda_dirs or ()))
    return Local(absolute(prefix) if prefix else "", folders, cuda, wsl)


def plain(typed: Words, kind: str) -> tuple[str, ...]:
    return parsed(typed, lambda text: require_plain(text, kind))


def channels(typed: Words, root: Path) -> tuple[str, ...]:
    """A folder inside the project is stored relative to it, and one outside as it is."""
    names = []
    for text in typed or ():
        folder = Path(text).absolute()
        is_folder = text.startswith(".") or os.path.isabs(text) or (folder / "noarch").is_dir()
        names.append(_from_root(text, root) if is_folder and folder.is_relative_to(root) else text)
    return plain(names, "channel")


def parsed(typed: Words, parse: Callable[[str], Item]) -> tuple[Item, ...]:
    try:
        return tuple(dict.fromkeys(parse(text.strip()) for text in typed or ()))
    except ProvisionError as error:
        raise UsageError(error.code, error.message, *error.fixes) from error


def _rooted(text: str, root: Path) -> str:
    """A folder is typed relative to the current one, and stored relative to the project."""
    parts = re.fullmatch(r"(-e +|--editable +)?(.*?)((?<! )\[[\w, .-]*\])?", text, re.DOTALL)
    assert parts
    editable, path, extras = parts.groups("")
    if not (path.startswith(".") or os.path.isabs(path) or (editable and os.path.isdir(path))):
        return text
    return f"{'-e ' if editable else ''}{_from_root(path, root)}{extras}"


def _from_root(path: str, root: Path) -> str:
    try:
        return dotted_path(Path(path), root)
    except ValueError as error:
        raise wrong(f"{path} is on another drive.", "Move it beside the project.") from error


def host(gpu: str, driver: str, *, wsl: bool = False) -> "Host":
    """This machine, or the one that --gpu and --driver describe; with --wsl, as WSL2 sees it."""
    from provisioner.planning.gpu_spec import parse_card_spec
    from provisioner.planning.wsl import seen_from_wsl
    from provisioner.system.host import Host, detect_host

    driver = matching("--driver", driver, r"\d{3}(\.\d+){0,2}", "a driver number such as 470.82")
    gpus = (parse_card_spec(gpu),) if gpu.strip() else ()
    found = Host(this_platform(), gpus, driver, elsewhere=True) if gpus or driver else detect_host()
    return seen_from_wsl(found) if wsl or in_our_distribution() else found
