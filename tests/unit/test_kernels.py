import base64
import hashlib
import os

import pytest

from provisioner.catalog.kernels import KERNEL_PATCH
from provisioner.catalog.releases import releases
from provisioner.errors import ProvisionError
from provisioner.install.setup.kernel_patch import is_recorded_as_patched, kernel_state, set_kernels
from provisioner.python_env.distributions import installed_in, is_intact
from tests.support.cli import REPOSITORY

PUBLISHED = b"\x7fELF one .target sm_90a\n two .target sm_90a\n sm_90a"
PATCHED = b"\x7fELF one .target sm_90 \n two .target sm_90 \n sm_90a"
OLD, NEW = (hashlib.sha256(data) for data in (PUBLISHED, PATCHED))
PATCH = KERNEL_PATCH._replace(hashes={OLD.hexdigest(): NEW.hexdigest()})


@pytest.fixture
def site(tmp_path):
    """A wheel installed as uv does it, by hard links into a cache."""
    digest = base64.urlsafe_b64encode(OLD.digest()).decode().rstrip("=")
    record = f"{PATCH.file},sha256={digest},{len(PUBLISHED)}\n".encode()
    for name, data in ((PATCH.file, PUBLISHED), ("tensorflow-2.20.0.dist-info/RECORD", record)):
        for root in ("cache", "site"):
            (tmp_path / root / name).parent.mkdir(parents=True)
        (tmp_path / "cache" / name).write_bytes(data)
        os.link(tmp_path / "cache" / name, tmp_path / "site" / name)
    return tmp_path / "site"


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def intact(site):
    return is_intact(installed_in(site)["tensorflow"], 0)


def test_a_copy_is_patched_once_and_can_be_put_back(site):
    before = contents(site)

    assert set_kernels(site, patched=True, patch=PATCH)
    assert not set_kernels(site, patched=True, patch=PATCH)
    assert (site / PATCH.file).read_bytes() == PATCHED
    assert contents(site.with_name("cache")) == before
    assert kernel_state(site, PATCH) == "patched" and is_recorded_as_patched(site, PATCH)
    assert set_kernels(site, patched=False, patch=PATCH)
    assert contents(site) == before


def test_a_patched_file_is_intact_and_a_damaged_one_is_not(site):
    set_kernels(site, patched=True, patch=PATCH)
    assert intact(site)

    (site / PATCH.file).write_bytes(PATCHED.replace(b"one", b"0ne"))
    assert not intact(site)
    assert kernel_state(site, PATCH) == "unknown"


def test_a_patch_that_was_cut_short_before_its_record_is_finished(site):
    (site / PATCH.file).unlink()
    (site / PATCH.file).write_bytes(PATCHED)
    set_kernels(site, patched=True, patch=PATCH)

    assert intact(site)


@pytest.mark.parametrize("hashes", [{}, {OLD.hexdigest(): "0" * 64}])
def test_a_file_or_result_that_the_catalog_does_not_know_changes_nothing(site, hashes):
    before = contents(site)

    with pytest.raises(ProvisionError, match="left as they are"):
        set_kernels(site, patched=True, patch=PATCH._replace(hashes=hashes))
    assert contents(site) == before


def test_the_catalog_knows_each_wheel_that_needs_the_patch():

    listed = (REPOSITORY / "provisioner/catalog/data/kernels.toml").read_text()
    for release in releases().values():
        if not release.is_cpu_only and release.cuda_builds["linux-64"].hopper_only_ptx:
            for patch in release.patches:
                lines = " ".join(x for x in listed.splitlines() if f"# {patch.version} " in x)
                assert all(f"cp{p.replace('.', '')}" in lines for p in patch.pythons), patch.version
