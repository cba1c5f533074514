"""A project's days on real packages and real git. tests/cli/test_habits.py has the details."""

import shutil

import pytest

from tests.cli.test_habits import merge_two_additions
from tests.support.cli import Folder

pytestmark = pytest.mark.slow
CODE = "import tensorflow as tf, {0}; print(tf.__version__, int(tf.add(1, 2)))"


@pytest.fixture
def folder(tmp_path, real_variables):
    own = {"PROVISION_CACHE_DIR": tmp_path / "cache", "XDG_STATE_HOME": tmp_path / "state"}
    yield Folder(tmp_path / "project", real_variables | own)
    shutil.rmtree(tmp_path)


def test_merge_run_upgrade_and_prune(folder, tmp_path):
    def runs(modules, *options):
        return folder.provision("run", *options, "python", "-c", CODE.format(modules)).stdout

    (folder / "needs.txt").write_text("tensorflow==2.3\nPyYAML>=5\n")
    folder.provision("create", "--tf", "2.4", "--source", "none", "--no-install")
    folder.provision("add", "-r", "needs.txt", "--no-install")
    assert merge_two_additions(folder, "click", "tqdm") == ["tf-2.4.conda-lock.yml"]
    folder.provision("lock")
    assert runs("click, tqdm, yaml") == "2.4.4 3\n"

    folder.provision("upgrade", "--tf", "2.10")
    assert runs("click, tqdm, yaml") == "2.10.1 3\n"
    assert folder.json("cache", "prune")["freed_bytes"] > 300e6  # 2.4
    folder.provision("sync", "--reinstall", "--offline")

    header = '# /// script\n# dependencies = ["tensorflow-cpu==2.10.1", "toml"]\n# ///\n'
    (tmp_path / "alone.py").write_text(header + CODE.format("toml"))
    alone = folder.provision("run", "--python=3.8", "--source=none", "alone.py", cwd=tmp_path)
    assert alone.stdout == "2.10.1 3\n"
    assert (
        runs("attr", "--tf=2.10", "--python=3.8", "--source=none", "--with=attrs") == "2.10.1 3\n"
    )
    sizes = [each["size_bytes"] for each in folder.json("list", "--all")["environments"]]
    assert len(sizes) == 3 and min(sizes) > 500e6
