"""The formats that a model can be converted to, from converters.toml."""

from pathlib import Path
from typing import NamedTuple

from provisioner.catalog.data import load
from provisioner.catalog.releases import releases
from provisioner.importers.infer.model_loading import variable_for
from provisioner.planning.release_choice import known_release
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement
from provisioner.system.prefix import this_platform


class Format(NamedTuple):
    name: str
    label: str
    suffix: str
    load: str
    tensorflow: str = "latest"
    requirements: tuple[str, ...] = ()
    opset: int = 0

    @property
    def minor(self) -> str:
        return known_release(self.tensorflow).minor

    @property
    def environment(self) -> Request:
        """The one in which its converter runs, and its result is loaded."""
        python = load("converters")["python"]
        return Request(
            self.minor if self.tensorflow == "latest" else self.tensorflow,
            python=python if python in releases()[self.minor].pythons else "",
            sources={this_platform(): "none"},
            requirements=tuple(map(Requirement, self.requirements)),
        )

    def load_line(self, path: str, code: Path | None = None, names: tuple[str, ...] = ()) -> str:
        """`names` are those of `code` that the result needs."""
        if not (code and names):
            return self.load.format(path=repr(path), modules="", options="")
        objects = ", ".join(f"{name!r}: {code.stem}.{variable_for(name)}" for name in names)
        options = f", custom_objects={{{objects}}}"
        return self.load.format(path=repr(path), modules=f", {code.stem}", options=options)


def format_named(name: str) -> Format:
    return Format(name, **load("converters")[name])
