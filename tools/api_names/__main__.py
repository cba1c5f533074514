"""python -m tools.api_names: rewrites catalog/data/api_names.txt from the published wheels.

It reads the versions that envs/ pins. What each holds is kept in .work/api-names, so a new
release costs only its own reading.
"""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from provisioner.catalog.api_names import TABLE, keras_series
from provisioner.catalog.pins import pins_for
from provisioner.catalog.platforms import platforms
from provisioner.catalog.releases import minor_of, releases, version_key
from provisioner.catalog.spans import spans_of
from tools.api_names.modules import Modules
from tools.api_names.wheels import Sources, sources_of

_KEPT = Path(__file__).parents[2] / ".work" / "api-names"
_FIRST_GENERATED = "1.8"  # from here on, the sources spell out the public API
_PARTS = ("keras", "keras-nightly", "tensorboard", "tensorflow-estimator")
_HEADER = """\
# Written by `python -m tools.api_names`. Each line: a module, the versions, and the names that it
# has in those. A name isn't listed if it is in every version that has its module.
# A span with no end holds from then on. The newest release that was read: {}
"""


def pinned(minor: str) -> dict[str, str]:
    """The distributions that make up a release's API."""
    pins = pins_for(minor, next(iter(platforms()))).pip
    parts = {name: pins[name] for name in _PARTS if name in pins}
    if version_key(parts.get("keras", "")) >= (3,):
        parts["tf-keras"] = f"{minor}.0"
    return parts | {"tensorflow": releases()[minor].patches[0].version}


def read(package: str, version: str, distributions: dict[str, str]) -> set[str]:
    kept = _KEPT / f"{package}-{version}.txt"
    if not kept.exists():
        sources = Sources()
        for name, pin in distributions.items():
            sources |= sources_of(name, pin)
        root, api = ("tensorflow", f"v{version[0]}") if package == "tf" else (package, "")
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text("\n".join(sorted(set(Modules(sources).names(package, [root], api)))))
        print(f"Read {package} {version}", flush=True)
    return {package, *kept.read_text().split()}


def read_release(minor: str) -> set[str]:
    parts = pinned(minor)
    parts.pop("keras-nightly", "")  # tf.keras was still TensorFlow's own
    names = read("tf", minor, parts)
    if version_key(minor) >= version_key(_FIRST_GENERATED):
        return names
    # These releases delete most of what `tf` imports while they load, `tf.mul` for one.
    public = read_release(_FIRST_GENERATED)
    return {name for name in names if ".".join(name.split(".")[:2]) in public}


def read_keras(series: str) -> set[str]:
    row = keras_series()[series]
    parts = pinned(row.releases[-1])
    own = {name: pin for name, pin in parts.items() if name.startswith("keras")}
    # Keras 2.4 hands most of its names over to tf.keras.
    return read(
        "keras",
        series,
        own or {"keras": row.version} | (parts if minor_of(row.version) == "2.4" else {}),
    )


def lines(columns: dict[str, set[str]]) -> list[str]:
    versions = list(columns)
    modules = {v: {name.rpartition(".")[0] for name in columns[v]} for v in versions}
    having: dict[str, list[str]] = {"": versions}
    rows: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name in sorted(set().union(*columns.values())):
        module, _, last = name.rpartition(".")
        # Where a module's names couldn't be read, it is taken to have them all.
        having[name] = [v for v in having[module] if name in columns[v] or module not in modules[v]]
        if having[name] != having[module]:
            rows[module, spans_of(having[name], versions)].append(last)
    return [
        f"{module} {span} {' '.join(names)}\n" for (module, span), names in sorted(rows.items())
    ]


def main() -> None:
    with ThreadPoolExecutor(4) as pool:
        tensorflow = dict(zip(releases(), pool.map(read_release, releases()), strict=True))
        keras = dict(zip(keras_series(), pool.map(read_keras, keras_series()), strict=True))
    header = _HEADER.format(list(releases())[-1])
    TABLE.write_text("".join([header, *lines(keras), *lines(tensorflow)]), newline="\n")


if __name__ == "__main__":
    main()
