"""The Python sources in a published distribution, without downloading its binaries."""

import io
import re
import tarfile
import urllib.request
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urljoin

from provisioner.engines.uv import default_index
from provisioner.system.processes import once

Sources = dict[str, Callable[[], bytes]]  # by path in the distribution
_BLOCK = 1 << 21
_index = once(default_index)


def sources_of(distribution: str, version: str) -> Sources:
    page = f"{_index().rstrip('/')}/{distribution}/"
    with urllib.request.urlopen(page) as response:
        links = re.findall(r'href="([^"#]+)', response.read().decode())
    ending = rf"-{re.escape(version)}(-.*(manylinux.*x86_64|any)\.whl|\.tar\.gz)$"
    files = [urljoin(page, link) for link in links if re.search(ending, link)]
    url = max(files, key=lambda url: (url.endswith(".whl"), "-cp3" in url))
    if url.endswith(".whl"):
        wheel = zipfile.ZipFile(io.BufferedReader(_RemoteFile(url)))
        members = {re.sub(r".*\.data/purelib/", "", name): name for name in wheel.namelist()}
        return {path: partial(wheel.read, name) for path, name in members.items()}
    with urllib.request.urlopen(url) as response:
        archive = tarfile.open(fileobj=io.BytesIO(response.read()))  # noqa: SIM115
    opened = {member.name.partition("/")[2]: archive.extractfile(member) for member in archive}
    return {path: file.read for path, file in opened.items() if file}


class _RemoteFile(io.RawIOBase):
    """Fetches the blocks that are read, each once."""

    def __init__(self, url: str) -> None:
        self.url, self.position = url, 0
        self.blocks: dict[int, bytes] = {}
        with self._request(0, 0) as response:
            self.size = int(response.headers["Content-Range"].rpartition("/")[2])

    def _request(self, first: int, last: int) -> Any:
        request = urllib.request.Request(self.url, headers={"Range": f"bytes={first}-{last}"})
        return urllib.request.urlopen(request, timeout=120)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        if self.position >= self.size:
            return 0
        index, start = divmod(self.position, _BLOCK)
        if index not in self.blocks:
            with self._request(index * _BLOCK, min((index + 1) * _BLOCK, self.size) - 1) as answer:
                self.blocks[index] = answer.read()
        data = self.blocks[index][start : start + len(buffer)]
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
