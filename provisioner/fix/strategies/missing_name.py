"""A name or a keyword that isn't there: the nearest version, Python or release that has it."""

from collections.abc import Iterator

from provisioner.catalog.modules import comes_with_python, distributions_of, module_is
from provisioner.failure.symptoms import missing_module
from provisioner.fix.change import Change
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.environment import PYTHON
from provisioner.fix.missing_names import MissingName, failing_import
from provisioner.fix.oracle import Oracle
from provisioner.fix.probes.package_search import NEWER_FIRST, OLDER_FIRST, ONLY_NEWER, Sides
from provisioner.fix.probes.probe import NameProbe


def changes(diagnosis: Diagnosis, _: Oracle) -> Iterator[Change]:
    failure = diagnosis.failure
    module = missing_module(failure)
    if module and not diagnosis.environment.owner_of_module(module):
        yield from _for_module(module, diagnosis)
    for name in diagnosis.missing_names:
        yield from _for_name(name, diagnosis)
    if diagnosis.own_syntax:
        yield from diagnosis.package_search.of_python(diagnosis.own_syntax)


def _for_module(module: str, diagnosis: Diagnosis) -> Iterator[Change]:
    """One that a release, a package or Python has dropped altogether."""
    environment, search = diagnosis.environment, diagnosis.package_search
    probe = NameProbe("import", ((module, ""),))
    yield from diagnosis.releases.with_name(module)
    for provider in environment.installed.keys() & distributions_of(module):
        yield from search.of_package(provider, probe)
    if comes_with_python(module):
        if importers := environment.owners(diagnosis.failure):
            yield from _of_its_user(importers[0], diagnosis, NEWER_FIRST)
        if not module_is(module.partition(".")[0], "python-2"):
            yield from search.of_python(probe)


def _for_name(name: MissingName, diagnosis: Diagnosis) -> Iterator[Change]:
    environment, search = diagnosis.environment, diagnosis.package_search
    user = environment.owner_of(name.frame)
    if user != name.owner and (environment.is_tensorflows(name.owner) or name.owner == PYTHON):
        # A package that doesn't fit TensorFlow or Python gives way to them.
        is_gone = name.owner == PYTHON or diagnosis.releases.was_removed(name.name)
        yield from _of_its_user(user, diagnosis, ONLY_NEWER if is_gone else OLDER_FIRST)
    if name.probe.kind in ("import", "attribute"):
        yield from diagnosis.releases.with_name(name.name)
    if name.owner == PYTHON and not diagnosis.meant:
        yield from search.of_python(name.probe)
    elif environment.has_other_versions(name.owner):
        is_pinned = environment.is_pinned(name.owner)
        if is_pinned and user != name.owner:
            yield from _of_its_user(user, diagnosis, OLDER_FIRST)
        yield from search.of_package(name.owner, name.probe, thorough=not diagnosis.meant)
        yield from search.of_rival(name.owner, name.probe)
        if not is_pinned and user != name.owner:
            yield from _of_its_user(user, diagnosis, NEWER_FIRST)
        yield from search.of_package_elsewhere(name.owner, name.probe)
    elif name.owner == "keras" and environment.has_keras_3 and not diagnosis.meant:
        yield from search.of_package("keras", name.probe)


def _of_its_user(package: str, diagnosis: Diagnosis, sides: Sides) -> Iterator[Change]:
    """Another version of the package that uses the name, if that is why its import failed."""
    if probe := failing_import(diagnosis.failure, diagnosis.environment):
        yield from diagnosis.package_search.of_package(package, probe, sides)
