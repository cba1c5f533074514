"""The heavy tests' caches are pruned when the disk runs low, and only then."""

import math

from tests.support.room import make_room


def test_what_nothing_uses_goes_only_when_room_is_short(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("PROVISION_TEST_WORK", str(tmp_path))
    cache = tmp_path / "cache"
    folder.env["PROVISION_CACHE_DIR"] = cache
    folder.provision("create", "--tf", "2.4", "--with-conda", "native-tool")
    folder.provision("remove", "native-tool")

    make_room(spare_bytes=0)
    assert list(cache.glob("pkgs/native-tool-*/"))

    make_room(spare_bytes=math.inf)
    assert not list(cache.glob("pkgs/native-tool-*/"))
    assert list(cache.glob("pkgs/python-*/"))
