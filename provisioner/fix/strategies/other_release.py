"""Other releases of TensorFlow and its modes, where the failure involves TensorFlow or Keras."""

from collections.abc import Iterator

from provisioner.catalog.compat import KERAS2, V1
from provisioner.catalog.releases import version_key
from provisioner.failure.failure import Failure
from provisioner.fix.change import Change
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.oracle import Oracle
from provisioner.fix.progress import is_of_an_interface
from provisioner.fix.search import nearest


def keras2(diagnosis: Diagnosis, _: Oracle) -> Iterator[Change]:
    """Keras 3 refuses much that Keras 2 took, and this needs no other TensorFlow."""
    return (each for each in _ladder(diagnosis) if each.edit.set == {"compat": KERAS2})


def changes(diagnosis: Diagnosis, oracle: Oracle) -> Iterator[Change]:
    releases, ladder = diagnosis.releases, _ladder(diagnosis)
    for change in ladder:
        yield change
        if oracle.judge(change).is_cure and not change.obstacle:
            yield from _nearer_than(change, diagnosis, oracle)
            return  # the rest lie farther off, or the other way
    if any(map(_builds_graphs, ladder)):
        yield from _nearest(releases.with_older_kerases(), oracle)
    # TensorFlow 1 changed its arguments in every release, and has no landmark at its start.
    if ladder and is_of_an_interface(diagnosis.failure) and not diagnosis.meant:
        yield from _nearest(releases.before_the_landmarks(), oracle)


def _nearer_than(cure: Change, diagnosis: Diagnosis, oracle: Oracle) -> Iterator[Change]:
    """Most often the break is right at the landmark, which one trial shows."""
    options = diagnosis.releases.on_the_way_to(cure.edit.set.get("tensorflow", ""))
    if options and oracle.judge(options[-1]).is_cure:
        yield from _nearest(options, oracle)


def _nearest(options: list[Change], oracle: Oracle) -> Iterator[Change]:
    found = nearest(range(len(options)), lambda index: oracle.judge(options[index]))
    if found is not None:
        yield options[found]


def _ladder(diagnosis: Diagnosis) -> list[Change]:
    if not diagnosis.involves_tensorflow:
        return []
    environment, landmarks = diagnosis.environment, diagnosis.releases.landmarks()
    is_eager = version_key(environment.release.minor)[0] > 1 and environment.request.compat != V1
    if is_eager and _was_computing(diagnosis.failure):
        return [each for each in landmarks if not _builds_graphs(each)]
    return landmarks


def _builds_graphs(change: Change) -> bool:
    minor, compat = (change.edit.set.get(key, "") for key in ("tensorflow", "compat"))
    return bool(minor.startswith("1.") or compat == V1)


def _was_computing(failure: Failure) -> bool:
    """An op that the code ran by itself failed. TensorFlow 1 would only put it in a graph, so the
    error would go without being cured."""
    is_an_ops = any(name.endswith("errors_impl.OpError") for name in failure.classes)
    return is_an_ops and not any("keras" in f.file or "session" in f.file for f in failure.frames)
