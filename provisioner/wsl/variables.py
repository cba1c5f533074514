"""The variables that a forwarded command gets: the user's own, and how to reach the network."""

import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from provisioner.engines.settings import FORWARDED_SETTINGS, netrc_path, settings
from provisioner.wsl import registry
from provisioner.wsl.paths import Unreachable, linux_path, linux_value
from provisioner.wsl.record import own_folder

# They describe Windows, its shells or its Pythons, or are set again for Linux.
_LEFT_BEHIND = re.compile(
    r"ALLUSERSPROFILE|(LOCAL)?APPDATA|(COMMON)?PROGRAM(FILES|W6432|DATA).*|COMSPEC|DRIVERDATA|"
    r"HOME(DRIVE|PATH)?|LOGONSERVER|OS|PATH(EXT)?|PROCESSOR_.*|PROMPT|PS\w*(PATH|PREFERENCE)|PUBLIC|"
    r"SYSTEM(DRIVE|ROOT)|TE?MP(DIR)?|USER(PROFILE)?|WINDIR|WSL.*|"
    r"_|(OLD)?PWD|SHELL|SHLVL|LOGNAME|HOSTNAME|TERM|LANG|LC_.*|DISPLAY|PS1|MSYS.*|MINGW.*|"
    r"ORIGINAL_.*|(MAN|INFO|EXE|ACLOCAL_|PKG_CONFIG_)PATH|SSH_.*|GIT_(ASKPASS|EXEC_PATH)|XDG_.*|LD_.*|"
    r"PYTHON(HOME|USERBASE|EXECUTABLE|STARTUP)|VIRTUAL_ENV.*|_?CONDA.*|(PIP|UV|JPY|JUPYTER)_.*|"
    r"CUDA_(PATH|HOME).*|JAVA_HOME|PROVISION_\w+_DIR|_PROVISION_.*|"
    r"\w+_PROXY|SSL_CERT_.*|\w+_CA_BUNDLE|NETRC",
    re.IGNORECASE,
)
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_SERVER_AUTHENTICATION = "1.3.6.1.5.5.7.3.1"  # a certificate's purpose
_ON_LOCALHOST = re.compile(
    r"(?P<start>(?!file:)\b(?P<scheme>\w+)://(?:[^/\s]*@)?|^"  # any scheme and login
    r'|(?<=[" ])(?=[\w.]+:\d))'  # or a trusted host in a list, if it has a port
    r"(?P<host>localhost|127\.0\.0\.1|\[::1\])(?::(?P<port>\d+))?"
    r"(?![\w.:@-])",  # or it would be only the start of another host, or of a login
    re.IGNORECASE,
)


def users_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return those of Windows' `variables` that Linux gets, with its spelling of their paths.

    They are the user's own, such as CUDA_VISIBLE_DEVICES or an API key. Those that describe
    Windows, or whose value lies in its folders for programs, are left out, and so are the ones that
    `network_variables` sets.
    """
    program_folders = tuple(
        variables[name] for name in ("ProgramFiles", "SystemRoot") if variables.get(name)
    )
    passed = {}
    for name, value in variables.items():
        is_a_windows_program = value.startswith(program_folders)
        if name.isidentifier() and not _LEFT_BEHIND.fullmatch(name) and not is_a_windows_program:
            passed[name] = _translated(name, value)
    return passed


def _translated(name: str, value: str) -> str:
    """Return the value of the variable `name` with its paths in Linux's spelling.

    One with a folder that WSL can't reach stays as it is, so that only a program which uses it
    fails.
    """
    with suppress(Unreachable):
        if name.upper() == "PYTHONPATH":
            return ":".join(linux_value(part).replace("\\", "/") for part in value.split(";"))
        return linux_value(value)
    return value


def as_they_were_set() -> dict[str, str]:
    """Return Windows' variables with the case of their names, which `os.environ` forgets.

    They are as at Python's start, without our later changes.
    """
    return dict(sys.modules["nt"].environ)


def network_variables(*, renew_certificates: bool) -> dict[str, str]:
    """Return the variables that give Linux the user's mirrors, proxies, logins and certificates.

    They may hold passwords, so they travel in a variable and are never written. With
    `renew_certificates`, Windows' certificates are exported again even if they were before. Where
    SSL_CERT_FILE is set, that file serves instead. Raises `Unreachable` if WSL2 can't reach a file
    or a local mirror that they name.
    """
    found = settings()
    uv = {
        name: ",".join(map(linux_value, value.split(",")))
        for name, value in found.uv_variables.items()
    }
    channels = {name: linux_value(address) for name, address in found.custom_channels.items()}
    passed = {FORWARDED_SETTINGS: json.dumps([uv, linux_value(found.channel_alias), channels])}
    if index := re.search(r"\w+://\S+", uv.get("UV_DEFAULT_INDEX", "")):
        passed["PIP_INDEX_URL"] = index[0]  # for the user's own pip

    for scheme, address in _proxies().items():
        passed[f"{scheme}_proxy"] = passed[f"{scheme.upper()}_PROXY"] = address
    if logins := netrc_path():
        passed["NETRC"] = linux_path(str(logins))
    bundle = os.path.abspath(os.environ.get("SSL_CERT_FILE") or _certificates(renew_certificates))
    return passed | dict.fromkeys(_CERTIFICATE_VARIABLES, linux_path(bundle))


def _proxies() -> dict[str, str]:
    """Return the proxies by scheme, from the variables or else from Windows' own settings.

    The hosts that are reached directly are under "no", and localhost is added to them. If any of
    the variables is set, even just NO_PROXY, Windows' settings aren't read.
    """
    named = {s: os.environ.get(f"{s}_proxy", "") for s in ("http", "https", "all", "no")}
    proxies = {scheme: address for scheme, address in named.items() if address}
    if not proxies:
        proxies = _system_proxies()
    if proxies:
        local = "localhost,127.0.0.1"
        proxies["no"] = f"{proxies['no']},{local}" if proxies.get("no") else local
    return proxies


def _system_proxies() -> dict[str, str]:
    """Return the proxies of Windows' own settings by scheme, with the exceptions under "no"."""
    system = registry.system_proxy_settings()
    if not system:
        return {}
    from urllib.request import getproxies

    hosts = (host.lstrip("*") for host in system.get("ProxyOverride", "").split(";"))
    exceptions = ",".join(host for host in hosts if re.fullmatch(r"[\w.-]+", host))
    return getproxies() | {"no": exceptions}


def _certificates(renew: bool) -> Path:
    """Return a file with the usual authorities and those that Windows trusts, such as a company's.

    It is written if it is missing, and brought up to date if `renew`.
    """
    path = own_folder() / "certificates.pem"
    if sys.platform == "win32" and (renew or not path.exists()):
        import ssl

        import certifi

        from provisioner.system.files import write_atomic

        text = certifi.contents()
        trusted = [*ssl.enum_certificates("ROOT"), *ssl.enum_certificates("CA")]
        for der, encoding, purposes in trusted:
            is_for_servers = isinstance(purposes, bool) or _SERVER_AUTHENTICATION in purposes
            if encoding == "x509_asn" and is_for_servers:
                text += ssl.DER_cert_to_PEM_cert(der)
        if not path.exists() or path.read_bytes() != text.encode():
            write_atomic(path, text)
    return path


def through_a_tunnel(
    variables: dict[str, str], open_tunnel: Callable[[list[tuple[str, int]]], list[int]]
) -> dict[str, str]:
    """Return `variables` with each address on Windows' localhost changed to a tunnel's port.

    Linux has a localhost of its own. `open_tunnel` gives a port there for each (host, port) of
    Windows, and is called only if there is one.
    """

    def target(address: re.Match[str]) -> tuple[str, int]:
        """Return the host and the port of a matched address on localhost."""
        return address["host"].strip("[]"), int(address["port"] or _usual_port(address["scheme"]))

    addresses = {name: text for name, text in variables.items() if name.lower() != "no_proxy"}
    found = (target(each) for text in addresses.values() for each in _ON_LOCALHOST.finditer(text))
    targets = list(dict.fromkeys(found))
    if not targets:
        return variables
    ports = dict(zip(targets, open_tunnel(targets), strict=True))

    def in_linux(address: re.Match[str]) -> str:
        """Return a matched address with the tunnel's port in place of its own."""
        # The host stays, since certificates, logins and trusted hosts go by its name.
        host = address["host"]
        if host == "[::1]" and (address["scheme"] or "http").lower() != "https":
            host = "127.0.0.1"  # which works even where Linux has no IPv6
        return f"{address['start']}{host}:{ports[target(address)]}"

    return variables | {name: _ON_LOCALHOST.sub(in_linux, text) for name, text in addresses.items()}


def _usual_port(scheme: str | None) -> int:
    """Return the port of an address that names none. One with no `scheme` is an HTTP proxy's."""
    scheme = (scheme or "http").lower()
    if scheme.startswith("socks"):
        return 1080
    return 443 if scheme == "https" else 80
