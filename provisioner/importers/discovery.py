"""Which of a project's files to read, and in what order."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from provisioner.errors import ProvisionError
from provisioner.importers.extras import choose_extras
from provisioner.importers.formats import (
    dockerfile,
    installed_environment,
    project_lock,
    readme,
)
from provisioner.importers.formats.models.recognition import read_model
from provisioner.importers.list_files import (
    MAIN_VARIANTS,
    NVIDIA,
    PACKAGE_FILES,
    environment_files,
    files_in,
    readmes_in,
    requirement_files,
)
from provisioner.importers.listing import Entry, Listing, fix_by_reading
from provisioner.importers.one_file import PYTHON_FILES, is_code, read_alone, read_file
from provisioner.importers.rules import is_listed, is_tensorflow
from provisioner.importers.versions import as_series, intersect, overlap
from provisioner.reporting import some_of

_CONDA_LOCK = re.compile(r"conda-lock\.ya?ml$")
# CUDA's major and minor version in a name, where the dot is often left out: cuda9, cuda92, cuda102.
_CUDA_VERSION = re.compile(r"cuda[-_]?(1\d|\d)\.?(\d?)")


def read_path(path: Path, skipped_locks: Collection[Path] = ()) -> Listing:
    """Read what `--from` names: an installed environment, a folder, a saved model or one file.

    Code isn't read here. `skipped_locks` are the real paths of conda locks to ignore in a folder. A
    script or a notebook gives an empty listing, and a folder isn't searched for models.
    """
    listing = Listing(path)
    if place := installed_environment.locate(path):
        installed_environment.read(place, listing)
        return listing

    if path.is_dir():
        _read_folder(path, listing, skipped_locks)
    elif model := read_model(path):
        listing.models.append(model)
    elif path.is_file():
        if not is_code(path):
            read_file(path, listing)
    else:
        raise ProvisionError(
            "project-not-found",
            f"There is no file or folder at {path}.",
            "Give --from the project's folder, or a file such as its requirements.txt.",
        )

    _take_tensorflow_from_local_packages(listing)
    choose_extras(listing)
    return listing


def _take_tensorflow_from_local_packages(listing: Listing) -> None:
    """If the listing names no TensorFlow, take it from a folder that it installs, as by `-e .`."""
    folders = [entry.path for entry in listing.entries if entry.path]
    for folder in folders:
        for name in PACKAGE_FILES:
            file = folder / name
            if file.is_file() and not listing.tensorflow:
                package = Listing(file, listing.report)
                read_file(file, package)
                listing.entries += package.tensorflow


def require_something(listing: Listing, *, has_code: bool) -> None:
    """Raise `project-not-found` if no file was read, and there is neither a model nor code."""
    if not (listing.report.files or listing.models or has_code):
        raise ProvisionError(
            "project-not-found",
            f"{listing.source} has no Python code, notebook, saved model or Dockerfile, and no "
            "requirements*.txt, environment.yml, pyproject.toml, Pipfile, setup.py or lock.",
            "Give --from the project's folder, or name the release with --tf.",
        )


def offered_by_readmes(*folders: Path) -> list[Entry]:
    """Return the packages that the READMEs in these folders tell their readers to install."""
    listing = Listing(folders[0])
    for folder in dict.fromkeys(folders):
        _read_readmes(folder, listing)
    return listing.offered


def _read_readmes(folder: Path, listing: Listing) -> None:
    """Add what a folder's READMEs say to the listing, and skip any that can't be read."""
    for file in readmes_in(folder):
        with suppress(ProvisionError):
            readme.read(file, listing)


def _read_folder(folder: Path, listing: Listing, skipped_locks: Collection[Path]) -> None:
    """Read a project's lists, locks, Dockerfile and README into the listing.

    Its main lists come first. Other lists, and then conda locks, are followed only while nothing
    has named TensorFlow. `skipped_locks` are the real paths of conda locks to ignore.
    """
    all_files = files_in(folder)
    all_locks = [file for file in all_files if _CONDA_LOCK.search(file.name.lower())]
    files = [file for file in all_files if file not in all_locks]
    locks = [lock for lock in all_locks if lock.resolve() not in skipped_locks]

    main, others = _main_and_other_lists(folder, files)
    if not (main or others or locks):
        main = _only_list_below(folder)
    rivals = _rivals_of_gpu_list(main, listing)
    others += rivals

    for file in main:
        if file not in rivals and file not in listing.report.files:
            read_file(file, listing)
    _read_fallback([file for file in others if file not in listing.report.files], listing)

    if not listing.tensorflow:
        _read_fallback(locks, listing)
    elif len(locks) == 1:
        _record_locked_versions(locks[0], listing)

    for file in files:
        if project_lock.recognises(file.name) or file.name.lower() in PYTHON_FILES:
            read_file(file, listing)
    _read_dockerfile(folder, files, listing)
    _read_readmes(folder, listing)


def _main_and_other_lists(folder: Path, files: list[Path]) -> tuple[list[Path], list[Path]]:
    """Return a project's main lists of packages, and those for other purposes such as tests.

    `files` are those in the folder. A list for NVIDIA's GPUs is a main one.
    """
    main = [file for file in files if file.name.lower() in (*PACKAGE_FILES, "pipfile")]
    others = []
    variants = environment_files(files) | requirement_files(folder, files)
    for file, variant in variants.items():
        if variant in MAIN_VARIANTS or NVIDIA.fullmatch(variant):
            main.append(file)
        else:
            others.append(file)
    return main, others


def _only_list_below(folder: Path) -> list[Path]:
    """Return the requirements.txt one folder down if there is just one, and otherwise nothing.

    Those of examples, tests and the like don't count.
    """
    found = [
        file
        for file in folder.glob("[!.]*/requirements.txt")
        if file.is_file() and not is_listed(file.parent.name.lower(), "side-folders")
    ]
    return found if len(found) == 1 else []


def _record_locked_versions(lock: Path, listing: Listing) -> None:
    """Add a conda lock's Python and TensorFlow to the listing, as evidence and not as demands."""
    locked = read_path(lock).entries
    listing.report.files.setdefault(lock)
    listing.recorded += [e for e in locked if e.name == "python" or is_tensorflow(e.name)]


def _rivals_of_gpu_list(files: list[Path], listing: Listing) -> list[Path]:
    """Return the lists that name another TensorFlow than the one for NVIDIA's GPUs, and warn.

    Of several lists for NVIDIA's GPUs the last counts, which is pip's where conda has one too.
    """
    if len(files) < 2 or not any(NVIDIA.search(file.name) for file in files):
        return []
    named = {file: [as_series(entry) for entry in read_alone(file).tensorflow] for file in files}
    gpu_lists = [file for file in files if named[file] and NVIDIA.search(file.name)]
    if not gpu_lists:
        return []

    taken = gpu_lists[-1]
    rivals = [
        file
        for file in files
        if file != taken and not overlap(intersect(named[file] + named[taken]))
    ]
    if rivals:
        listing.report.warn(
            "tensorflow-named-twice",
            f"{taken.name} is read, and not {some_of([file.name for file in rivals])}: they name "
            "different TensorFlows.",
            fix_by_reading("To read another instead", rivals[0]),
        )
    return rivals


def _read_dockerfile(folder: Path, files: list[Path], listing: Listing) -> None:
    """Read one Dockerfile among `files` or in `docker/`: NVIDIA's, or else the first."""
    below = sorted(file for file in folder.glob("[Dd]ocker/*") if file.is_file())
    dockerfiles = [file for file in (*files, *below) if dockerfile.recognises(file.name)]
    if dockerfiles:
        for_nvidia = (file for file in dockerfiles if NVIDIA.search(file.name))
        read_file(next(for_nvidia, dockerfiles[0]), listing)


def _read_fallback(files: list[Path], listing: Listing) -> None:
    """If the listing names no TensorFlow yet, read the one of `files` that does.

    Of several, NVIDIA's is preferred and then the CPU's, and it raises if that doesn't decide. A
    single file is also read if the listing is empty. The rest are reported as not read.
    """
    is_only_list = len(files) == 1 and not listing.entries
    candidates = []
    if not listing.tensorflow:
        for file in files:
            if read_alone(file).tensorflow or is_only_list:
                candidates.append(file)

    candidates = _preferred(candidates)
    if len(candidates) > 1:
        raise ProvisionError(
            "project-files-disagree",
            f"{', '.join(file.name for file in candidates)} each describe an environment.",
            *(fix_by_reading(f"For {file.name}", file) for file in candidates),
        )
    if candidates:
        read_file(candidates[0], listing)

    for file in files:
        if file not in listing.report.files:
            reason = "it is a variant for another purpose; --from FILE reads it"
            listing.report.drop(file.name, reason, "not read")


def _preferred(files: list[Path]) -> list[Path]:
    """Narrow lists for several vendors to NVIDIA's newest, or else the CPU's; or else keep all.

    They are judged by their names. The CPU's list names the same TensorFlow as NVIDIA's would.
    """
    for_nvidia = [file for file in files if NVIDIA.search(file.name)]
    if for_nvidia:
        # pip's list wins over conda's, and of equals the last.
        ranked = sorted(for_nvidia, key=lambda file: (_is_for_pip(file), _numbers_in(file.name)))
        return [ranked[-1]]
    for_cpu = [file for file in files if "cpu" in file.name.lower()]
    return for_cpu or files


def _is_for_pip(file: Path) -> bool:
    return file.suffix.lower() in (".txt", ".in")


def _numbers_in(name: str) -> list[int]:
    """Return the numbers in a file's name, to sort by. `cuda102` gives 10 and 2."""
    dotted = _CUDA_VERSION.sub(r"cuda\1.\2", name.lower())
    return [int(number) for number in re.findall(r"\d+", dotted)]
