"""A project's optional groups of packages, and which of them to take."""

from pathlib import Path

from provisioner.importers.list_files import (
    MAIN_VARIANTS,
    NVIDIA,
    PACKAGE_FILES,
    files_in,
    requirement_files,
)
from provisioner.importers.listing import Entry, Listing
from provisioner.importers.one_file import read_alone, read_file
from provisioner.importers.rules import is_listed, is_tensorflow

# Optional groups that hold much else beside TensorFlow.
_BROAD_GROUPS = ("all", "dev", "docs", "optional", "test", "tests")


def optional_groups(folder: Path) -> dict[str, list[Entry]]:
    """Return a project's optional packages, by the name of their group.

    The groups are its extras, its dependency groups and its files such as requirements-dev.txt.
    """
    listing = Listing(folder)
    for name in PACKAGE_FILES:
        if (folder / name).is_file():
            read_file(folder / name, listing)

    variants = requirement_files(folder, files_in(folder))
    variants |= dict.fromkeys(folder.glob("test*/requirements.txt"), "test")
    for file, variant in variants.items():
        if variant not in MAIN_VARIANTS:
            # Only its own lines count, and not those of the files that it includes.
            own = [entry for entry in read_alone(file).entries if entry.file == file]
            listing.extras.setdefault(variant, []).extend(own)
    return listing.extras


def choose_extras(listing: Listing) -> None:
    """Take the optional group that names TensorFlow if nothing else does, and report the others.

    Packages often keep TensorFlow in an extra, so that users can pick the CPU or GPU build. A group
    for NVIDIA's GPUs is preferred, and then the one with the shortest name. Of a broad group such
    as `dev`, only TensorFlow and its add-ons are taken.
    """
    for group in sorted(listing.extras, key=lambda name: (not NVIDIA.search(name), len(name))):
        entries = listing.extras[group]
        subject = f"the optional group `{group}`"
        if any(is_tensorflow(entry.name) for entry in entries) and not listing.tensorflow:
            if group in _BROAD_GROUPS:
                entries = [
                    entry
                    for entry in entries
                    if is_tensorflow(entry.name) or is_listed(entry.name, "implies-tensorflow")
                ]
            listing.entries += entries
            action = f"took {', '.join(entry.written for entry in entries)}"
            listing.report.change(subject, action, "TensorFlow is named only there")
        elif entries:
            listing.report.drop(subject, "add what you need of it with --with", "left out")
