"""A package that is asked for by its address is locked at that very address."""

import pytest

from provisioner.errors import ProvisionError
from provisioner.locking.pylock import package_from

WHEEL = "https://host.example/pkg-1-py3-none-any.whl"
HASHES = {"sha256": "0" * 64}


def from_archive(root, url, **more):
    archive = {"url": url, "hashes": HASHES, **more}
    return package_from({"name": "pkg", "version": "1", "archive": archive}, root)


def test_a_wheel_keeps_its_query_and_is_still_a_wheel(tmp_path):
    package = from_archive(tmp_path, f"{WHEEL}?raw=true&ref=a/b")

    assert package.url == f"{WHEEL}?raw=true&ref=a/b"
    assert package.file_name == "pkg-1-py3-none-any.whl" and package.is_wheel


def test_an_archive_keeps_its_subdirectory(tmp_path):
    url = "https://host.example/main.zip"
    package = from_archive(tmp_path, url, subdirectory="a/b")

    assert (package.url, package.file_name) == (f"{url}#subdirectory=a/b", "main.zip")
    assert package.identity != from_archive(tmp_path, url).identity


def test_an_archive_with_a_token_in_its_query_is_refused(tmp_path):
    with pytest.raises(ProvisionError) as refusal:
        from_archive(tmp_path, f"{WHEEL}?raw=true&token=SECRET")

    assert refusal.value.code == "credentials-in-request"
    assert "SECRET" not in refusal.value.message


def test_an_archive_loses_its_login_and_an_indexs_file_its_whole_query(tmp_path):
    signed = {"url": f"{WHEEL}?expires=1&hmac=SECRET", "hashes": HASHES}

    assert package_from({"name": "pkg", "wheels": [signed]}, tmp_path).url == WHEEL
    assert from_archive(tmp_path, WHEEL.replace("//", "//me:SECRET@")).url == WHEEL
