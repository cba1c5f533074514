"""The TensorFlow that an environment holds."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from provisioner.catalog.builds import DISTRIBUTIONS, Build
from provisioner.catalog.programs import programs
from provisioner.catalog.releases import Release, minor_of, releases, version_key
from provisioner.doctor.environment import PythonEnvironment
from provisioner.environment.state import conda_packages_in
from provisioner.install.setup.kernel_patch import is_recorded_as_patched
from provisioner.python_env.distributions import Distribution
from provisioner.python_env.metadata import BUILD_INFO, claim_to_tensorflow, text_of

PROGRAM = programs()["tensorflow"]
TENSORFLOWS = (*DISTRIBUTIONS, *PROGRAM.distributions)


@dataclass(frozen=True)
class TensorFlow:
    distribution: Distribution
    folder: Path  # the one with its binaries
    has_gpu_code: bool
    cuda: str  # as the build itself says; "" if it doesn't
    from_conda: bool

    @property
    def version(self) -> str:
        return self.distribution.version

    @cached_property
    def release(self) -> Release | None:
        """As its wheel was built, and with its kernels patched if they have been."""
        if not (release := releases().get(minor_of(self.version))):
            return None
        builds = (b.name for b in release.builds if b.distribution == self.distribution.name)
        return release.as_built(next(builds, ""), is_recorded_as_patched(self.folder.parent))

    @property
    def is_from_pypi(self) -> bool:
        """Other builds open other libraries than the catalog's."""
        if not self.release or self.from_conda:
            return False
        # From CUDA 11 on, the files' names change only with the major version.
        parts = 1 if version_key(self.release.cuda) >= (11,) else 2
        return version_key(self.cuda)[:parts] in ((), version_key(self.release.cuda)[:parts])

    def build(self, platform: str) -> Build | None:
        """None unless it is a GPU build that the catalog describes."""
        release = self.release
        if release and self.has_gpu_code and self.is_from_pypi and platform in release.cuda_builds:
            return release.as_patched(release.cuda_builds[platform], self.version)
        return None


def binary_in(folder: Path, pattern: str) -> Path | None:
    return min(folder.glob(pattern), default=None) if pattern else None


def find_tensorflow(environment: PythonEnvironment) -> TensorFlow | None:
    if not (first := environment.packages.get(PROGRAM.modules[0])):
        return None
    folder = [path for path in map(first.with_name, PROGRAM.modules) if path.is_dir()][-1]
    found = [d for name, d in environment.distributions.items() if name in TENSORFLOWS]
    found = [d for d in found if d.info.parent == folder.parent] or found
    if not found:
        return None
    text = text_of(folder / BUILD_INFO)
    said = re.search(r"is_cuda_build\W+(True|False)", text)
    distribution = max(found, key=claim_to_tensorflow)
    release = releases().get(minor_of(distribution.version))
    gpu_name = release and release.distribution(environment.platform, cuda=True)
    cuda = re.search(r"cuda_version(?:_number)?\W+(\d+\.\d+)", text)
    return TensorFlow(
        distribution,
        folder,
        said[1] == "True" if said else distribution.name in (gpu_name, "tensorflow-gpu"),
        cuda[1] if cuda else "",
        bool({"tensorflow", "tensorflow-base"} & conda_packages_in(environment.prefix).keys()),
    )
