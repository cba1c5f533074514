"""A name or a keyword that isn't there: the nearest version, Python or release that has it."""

from collections.abc import Iterator

from provisioner.catalog.modules import distributions_of, module_is, needs_no_install
from provisioner.failure.symptoms import missing_module
from provisioner.fix.change import Change
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.environment import PYTHON
from provisioner.fix.missing_names import MissingName, failing_import
from provisioner.fix.oracle import Oracle
from provisioner.fix.probes.package_search import NEWER_FIRST, OLDER_FIRST, ONLY_NEWER, Directions
from provisioner.fix.probes.probe import NameProbe


def changes(diagnosis: Diagnosis, _: Oracle) -> Iterator[Change]:
    """Yield the changes that bring a missing module, name, keyword or piece of syntax."""
    module = missing_module(diagnosis.failure)
    if module and not diagnosis.environment.owner_of_module(module):
        yield from _for_module(module, diagnosis)
    for name in diagnosis.missing_names:
        yield from _for_name(name, diagnosis)
    if diagnosis.syntax_probe:
        yield from diagnosis.package_search.other_python(diagnosis.syntax_probe)


def _for_module(module: str, diagnosis: Diagnosis) -> Iterator[Change]:
    """Yield the changes for a module that a release, a package or Python has dropped altogether.

    No installed package holds it or its parent, as with `imp`. Those such as `tensorflow.contrib`
    are left to `_for_name`.
    """
    environment = diagnosis.environment
    search = diagnosis.package_search
    probe = NameProbe("import", ((module, ""),))

    yield from diagnosis.releases.with_name(module)
    for provider in distributions_of(module):
        if provider in environment.installed:
            yield from search.other_version(provider, probe)
    if needs_no_install(module):
        if importer := environment.innermost_owner(diagnosis.failure):
            yield from _other_version_of_caller(importer, diagnosis, NEWER_FIRST)
        if not module_is(module.partition(".")[0], "python-2"):
            yield from search.other_python(probe)


def _for_name(name: MissingName, diagnosis: Diagnosis) -> Iterator[Change]:
    """Yield the changes for one missing name, the least disturbing first.

    Either its owner moves to a version that has it, or the package that uses it, the caller, moves
    to one that does without.
    """
    environment = diagnosis.environment
    search = diagnosis.package_search
    caller = environment.owner_of(name.frame)
    is_used_by_another = caller != name.owner

    if is_used_by_another and (environment.is_tensorflows(name.owner) or name.owner == PYTHON):
        # A package that doesn't fit TensorFlow or Python gives way to them.
        is_gone = name.owner == PYTHON or diagnosis.releases.was_removed(name.name)
        directions = ONLY_NEWER if is_gone else OLDER_FIRST
        yield from _other_version_of_caller(caller, diagnosis, directions)
    if name.probe.kind in ("import", "attribute"):
        yield from diagnosis.releases.with_name(name.name)

    # A name that looks like a typo is searched for less, or not at all.
    if name.owner == PYTHON and not diagnosis.intended_name:
        yield from search.other_python(name.probe)
    elif environment.has_other_versions(name.owner):
        is_pinned = environment.is_pinned(name.owner)  # then the caller gives way first
        if is_used_by_another and is_pinned:
            yield from _other_version_of_caller(caller, diagnosis, OLDER_FIRST)
        thorough = not diagnosis.intended_name
        yield from search.other_version(name.owner, name.probe, thorough=thorough)
        yield from search.other_distribution(name.owner, name.probe)
        if is_used_by_another and not is_pinned:
            yield from _other_version_of_caller(caller, diagnosis, NEWER_FIRST)
        yield from search.version_beyond_reach(name.owner, name.probe)
    elif environment.is_untied(name.owner) and not diagnosis.intended_name:
        yield from search.other_version(name.owner, name.probe)


def _other_version_of_caller(
    caller: str, diagnosis: Diagnosis, directions: Directions
) -> Iterator[Change]:
    """Yield a version of `caller`, which uses the missing name, that can be imported.

    Nothing is yielded unless it failed while it was imported. `directions` say whether to look
    among its older or its newer versions first.
    """
    if probe := failing_import(diagnosis.failure, diagnosis.environment):
        yield from diagnosis.package_search.other_version(caller, probe, directions)
