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
from provisioner.catalog.names import canonical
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

_CUDA_VERSION = r"(cu(da)?-?)?\d[\d.]*"  # 11.2, cu112 or cuda-11.2
# Any requirement, in the parts that it would have as a folder: -e, the path, and [extras].
_AS_A_FOLDER = r"(-e +|--editable +)?(.*?)((?<! )\[[\w, .-]*\])?"


def option(help_text: str, *usage: str, group: str | None = None) -> object:
    """Return a Typer option, to annotate a command's parameter with.

    `usage` holds the option's flags, if they aren't the parameter's name, and the word for its
    value, such as "FILE". `group` is its heading in the help.
    """
    names = [word for word in usage if word.startswith("-")]
    metavar = next((word for word in usage if word not in names), None)
    return typer.Option(
        *names, help=help_text, metavar=metavar, show_default=False, rich_help_panel=group
    )


Item = TypeVar("Item")
PLATFORM_NAMES = ", ".join(catalog.platforms())
Words = list[str] | None  # the values of an option that can be repeated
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


def usage_error(message: str, *fixes: Fix | str) -> UsageError:
    """Return the error for a command line that is wrong."""
    return UsageError("usage", message, *fixes)


def conflicting_options(message: str, *flags: str) -> UsageError:
    """Return the error for options that don't go together. Each fix leaves out one of `flags`."""
    fixes = [Fix(f"Leave out {flag}", Retry(without=(flag,))) for flag in flags]
    return usage_error(message, *fixes)


def _require_form(flag: str, value: str, pattern: str, form: str) -> str:
    """Return an option's value, stripped. Raise unless it is empty or matches `pattern`.

    `form` says in words what the pattern allows.
    """
    if value and not re.fullmatch(pattern, value.strip()):
        raise usage_error(f"{flag} takes {form}, not {value!r}.")
    return value.strip()


def request_from_options(root: Path | None = None, **typed: Any) -> Request:
    """Return the request that options describe, or raise a usage error for a wrong value.

    `typed` holds their raw values, by the names of `Request`'s fields. Empty ones are left out.
    Folders are stored relative to `root`, which is by default the project around us. `tensorflow`
    is only stripped: planning checks it.
    """
    root = root or find_root()
    readers: dict[str, Callable[[Any], Any]] = {
        "tensorflow": str.strip,
        "python": _python,
        "sources": sources,
        "platforms": platforms,
        "requirements": lambda texts: _requirements(texts, root),
        "conda_requirements": lambda texts: _parse_each(texts, CondaSpec),
        "channels": lambda texts: channels(texts, root),
        "as_of": _as_of,
        "overrides": lambda texts: _parse_each(texts, Requirement),
        "importable": lambda texts: _folders(texts, root),
        "builds": _builds,
        "compat": _compat,
        "ignore_caps": lambda texts: plain_words(texts, "package name"),
    }
    # A field with no reader is a switch.
    given = {name: readers.get(name, bool)(value) for name, value in typed.items() if value}
    return replace(Request(""), **given)


def request_in(context: typer.Context, root: Path | None = None) -> Request:
    """Return the request that the running command's options describe, such as --tf and --with.

    Folders are stored relative to `root`, which is by default the project around us.
    """
    by_flag = {each.opts[0]: context.params[each.name or ""] for each in context.command.params}
    return request_from_options(
        root, **{name: by_flag.get(field.flag) for name, field in FIELDS.items()}
    )


def _python(typed: str) -> str:
    """Return the value of --python, or raise if it isn't a version."""
    return _require_form("--python", typed, r"\d+\.\d+(\.\d+)?", "a version such as 3.8")


def _as_of(typed: str) -> str:
    """Return the value of --as-of in lower case. Raise unless it is "now" or shaped like a date."""
    form = "now, or a date such as 2021-06-30"
    return _require_form("--as-of", typed.lower(), r"\d{4}-\d\d-\d\d|now", form)


def _compat(typed: str) -> str:
    """Return the value of --compat, or raise if it isn't one that we know."""
    return _require_form("--compat", typed.lower(), "|".join(COMPATS), " or ".join(COMPATS))


def _requirements(typed: list[str], root: Path) -> tuple[Requirement, ...]:
    """Parse requirements for PyPI. A folder among them is made relative to the project's `root`."""
    return _parse_each([_with_folder_from_root(text.strip(), root) for text in typed], Requirement)


def _folders(typed: list[str], root: Path) -> tuple[str, ...]:
    """Return the typed folders relative to the project's `root`, as in `./lib`, each once.

    They needn't exist. Raise for one that could pass for an option, or is on another drive.
    """
    return plain_words([dotted_path(text, root) for text in typed], "folder")


def package_names(typed: Words) -> tuple[str, ...]:
    """Return the typed names of packages, checked, in their canonical spelling."""
    return tuple(canonical(name) for name in plain_words(typed, "package name"))


def platforms(typed: Words) -> tuple[str, ...]:
    """Return the values of --platform in lower case, each once. Raise for an unknown one."""
    for name in typed or ():
        if name.lower() not in catalog.platforms():
            raise usage_error(
                f"provision knows no platform {name!r}.",
                f"Use one of: {PLATFORM_NAMES}. WSL2 counts as Linux.",
            )
    return tuple(dict.fromkeys(name.lower() for name in typed or ()))


def one_platform(typed: str) -> str:
    """Return the value of a --platform that can't be repeated, checked, or "" if there is none."""
    return platforms([typed])[0] if typed else ""


def sources(typed: Words) -> dict[str, str]:
    """Return the values of --source by platform, leaving out "auto". Raise for an unknown one.

    A value without `PLATFORM=` is given to every platform in the catalog. The values are in lower
    case, and may be "system" too.
    """
    chosen = _by_platform(typed)
    for source in chosen.values():
        if re.fullmatch(_CUDA_VERSION, source):
            raise usage_error(
                f"--source {source} names a CUDA version, but the TensorFlow release decides that.",
                "--source says where CUDA comes from: auto, pip, conda or none.",
                Fix("See each release's CUDA", Command("versions")),
            )
        if source not in ("auto", "pip", "conda", "none", "system"):
            raise usage_error(f"--source takes auto, pip, conda or none, not {source!r}.")
    return {platform: source for platform, source in chosen.items() if source != "auto"}


def _builds(typed: Words) -> dict[str, str]:
    """Return the values of --build by platform, less the default. Raise for an unknown one."""
    chosen = _by_platform(typed)
    for name in chosen.values():
        if name not in BUILD_NAMES:
            raise usage_error(f"--build takes {', '.join(BUILD_NAMES)}, not {name!r}.")
    return {platform: name for platform, name in chosen.items() if name != DEFAULT_BUILD}


def _by_platform(typed: Words) -> dict[str, str]:
    """Return a repeatable option's values by platform, in lower case.

    `VALUE` is for every platform, and `PLATFORM=VALUE` wins over it.
    """
    chosen: dict[str, str] = {}
    for text in sorted(typed or (), key=lambda text: "=" in text):  # those for one come last
        platform, _, value = text.lower().rpartition("=")
        meant = platforms([platform]) if platform else catalog.platforms()
        chosen |= dict.fromkeys(meant, value)
    return chosen


def choice(*, on: bool, off: bool) -> bool | None:
    """Return what a pair of flags such as --cuda and --no-cuda says, or None without either."""
    return on if on or off else None


def local(
    prefix: Path | None,
    cuda_dirs: list[Path] | None,
    cuda: bool | None = None,
    wsl: bool | None = None,
) -> Local:
    """Return the typed settings that belong to this machine alone, with absolute paths.

    `cuda` is whether NVIDIA's libraries are wanted, and `wsl` whether the environment is in WSL2.
    None leaves each as local.toml has it. Raise if `cuda_dirs` come with --no-cuda.
    """
    if cuda_dirs and cuda is False:
        message = "--cuda-dir names libraries that --no-cuda leaves out."
        raise conflicting_options(message, "--no-cuda", "--cuda-dir")

    folders = tuple(_absolute(folder) for folder in cuda_dirs or ())
    return Local(_absolute(prefix) if prefix else "", folders, cuda, wsl)


def _absolute(path: Path) -> str:
    """Return the absolute path, with ~ expanded and links left as they are."""
    return os.path.abspath(path.expanduser())


def plain_words(typed: Words, kind: str) -> tuple[str, ...]:
    """Return the typed values, stripped, each once. Raise for one with a password or an option.

    `kind` is what they are, for the message: "package name", for example.
    """
    return _parse_each(typed, lambda text: require_plain(text, kind))


def channels(typed: Words, root: Path) -> tuple[str, ...]:
    """Return the values of --channel as they are to be stored.

    A folder that is typed as a relative path, or lies inside the project's `root`, is made relative
    to that. Anything else stays as it is. Raise for one that holds a password.
    """
    names = []
    for text in typed or ():
        folder = Path(text).absolute()
        # Every channel has a noarch folder.
        is_folder = text.startswith(".") or os.path.isabs(text) or (folder / "noarch").is_dir()
        is_in_project = is_folder and folder.is_relative_to(root)
        names.append(dotted_path(text, root) if is_in_project else text)
    return plain_words(names, "channel")


def _parse_each(typed: Words, parse: Callable[[str], Item]) -> tuple[Item, ...]:
    """Return the typed values, stripped and parsed, each once. A refusal becomes a usage error."""
    try:
        return tuple(dict.fromkeys(parse(text.strip()) for text in typed or ()))
    except ProvisionError as error:
        raise UsageError(error.code, error.message, *error.fixes) from error


def _with_folder_from_root(requirement: str, root: Path) -> str:
    """Return the requirement, with its folder made relative to the project's `root` if it is one.

    A folder is typed relative to the current one, and stored relative to the project. It must start
    with a dot or be absolute, or else follow `-e` and exist. So a bare `lib` is a package's name.
    """
    parts = re.fullmatch(_AS_A_FOLDER, requirement, re.DOTALL)
    assert parts  # every text matches
    editable, path, extras = parts.groups("")

    is_folder = path.startswith(".") or os.path.isabs(path) or (editable and os.path.isdir(path))
    if not is_folder:
        return requirement
    return f"{'-e ' if editable else ''}{dotted_path(path, root)}{extras}"


def host_from_options(gpu: str, driver: str, *, wsl: bool = False) -> "Host":
    """Return the machine to plan for: this one, or the one that --gpu and --driver describe.

    A described one has this machine's platform, and nothing else of it: --driver alone gives no
    GPU. With `wsl`, or inside our distribution, it is that machine as WSL2 sees it.
    """
    from provisioner.planning.gpu_spec import parse_card_spec
    from provisioner.planning.wsl import seen_from_wsl
    from provisioner.system.host import Host, detect_host

    form = "a driver number such as 470.82"
    driver = _require_form("--driver", driver, r"\d{3}(\.\d+){0,2}", form)
    gpus = (parse_card_spec(gpu),) if gpu.strip() else ()
    found = Host(this_platform(), gpus, driver, elsewhere=True) if gpus or driver else detect_host()
    return seen_from_wsl(found) if wsl or in_our_distribution() else found
