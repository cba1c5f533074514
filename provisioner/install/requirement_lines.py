"""How uv is asked for a locked package, both to fetch it and to install it."""

from dataclasses import replace
from pathlib import Path

from provisioner.cache import large_wheels
from provisioner.engines.uv import stops_at_first_index
from provisioner.locking.model import Package


def requirement_line(package: Package, project_root: Path) -> str:
    """Return the line of a requirements file that installs exactly this locked package.

    `project_root` is where the path of a local folder or archive starts.
    """
    url = (project_root / package.folder).resolve().as_uri() if package.folder else package.url
    if package.editable:
        return f"-e {package.name} @ {url}"
    pin = f"{package.name} @ {url}" if package.direct else f"{package.name}=={package.version}"
    return f"{pin} --hash=sha256:{package.sha256}" if package.sha256 else pin


def as_offered(package: Package) -> Package:
    """Return the package as uv should be asked for it: by name, if we downloaded it ourselves.

    Such a wheel also loses its hash, provided that uv can take it only from our local index. We
    checked it as it came, and a second hash would add a third to the work.
    """
    if not large_wheels.index_of(package):
        return package
    sha256 = "" if stops_at_first_index() else package.sha256
    return replace(package, direct=False, sha256=sha256)
