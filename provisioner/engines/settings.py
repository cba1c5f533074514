"""The mirrors, proxies and certificates that the user has set up for pip, uv and conda.

A `run` that goes to WSL2 reads them too, so what only a configuration file needs is loaded late.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from provisioner.engines.uv_settings import connection_variables
from provisioner.errors import ProvisionError
from provisioner.problems import Fix, Retry
from provisioner.system.processes import once

# The values of a certificate setting that name no file.
_SWITCHES = ("true", "false", "yes", "no", "on", "off", "truststore", "")
# In WSL2 it holds the settings that Windows found, as JSON.
FORWARDED_SETTINGS = "_PROVISION_SETTINGS"
CERTIFICATE_FIX = "Behind a company's proxy, set SSL_CERT_FILE to its certificate bundle."
MISMATCH_FIX = "Run the command again. If it persists, the mirror serves a different file."
OFFLINE_FIX = Fix("Run it once with the network", Retry(without=("--offline",)))


class Settings(NamedTuple):
    """How to reach the user's indexes and mirrors.

    The URLs may hold credentials: they go to servers, and nowhere else.
    """

    uv_variables: dict[str, str]  # such as UV_DEFAULT_INDEX
    channel_alias: str  # the mirror of all public conda channels, or ""
    custom_channels: dict[str, str]  # the mirrors of single channels, by name


@once
def settings() -> Settings:
    """Read the user's settings for pip, uv and conda. Where they differ, uv's win over pip's.

    This also exports proxies and certificates to our own environment variables, where uv, rattler
    and urllib all look for them. Of pip's settings, only the main index, the proxy, the certificate
    and the trusted hosts count. In a command that was forwarded to WSL2, the settings are those
    that Windows found, and nothing is read or exported.
    """
    if forwarded := os.environ.get(FORWARDED_SETTINGS):
        return Settings(*json.loads(forwarded))
    pip = pip_options()
    conda = _conda_options()
    uv = connection_variables()

    conda_proxies = _mapping(conda.get("proxy_servers"))
    for scheme in ("http", "https"):
        proxy = uv.pop(f"{scheme}_proxy", "") or pip.get("proxy") or conda_proxies.get(scheme, "")
        _export_unless_set(f"{scheme}_proxy", proxy)
    _export_unless_set("no_proxy", uv.pop("no_proxy", ""))

    bundles = (os.environ.get(name, "") for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))
    _trust(pip.get("cert", ""), str(conda.get("ssl_verify", "")), *bundles)

    from_pip = {
        "UV_DEFAULT_INDEX": pip.get("index-url", ""),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
    }
    return Settings(
        uv_variables={name: value for name, value in from_pip.items() if value} | uv,
        channel_alias=os.path.expandvars(str(conda.get("channel_alias", ""))),
        custom_channels=_mapping(conda.get("custom_channels")),
    )


def _export_unless_set(name: str, value: str) -> None:
    """Set an environment variable, unless `value` is empty or it is set, in lower or upper case."""
    if value and name not in os.environ and name.upper() not in os.environ:
        os.environ[name] = value


def netrc_path() -> Path | None:
    """Return the netrc file, which holds the user's logins, or None if there is none."""
    places = (Path(os.environ.get("NETRC", "")), Path.home() / ".netrc", Path.home() / "_netrc")
    return next((path.absolute() for path in places if os.path.isfile(path)), None)


def _mapping(value: object) -> dict[str, str]:
    """Return a table of conda's settings with `$VARIABLES` expanded, or {} if it isn't one."""
    items = value.items() if isinstance(value, dict) else ()
    return {str(key): os.path.expandvars(str(text)) for key, text in items}


def _trust(*named: str) -> None:
    """Add the user's certificate authorities to the usual ones, in one file for SSL_CERT_FILE.

    `named` holds the values of the user's certificate settings. Any that is no file is ignored.
    """
    current = os.environ.get("SSL_CERT_FILE", "")
    paths = [Path(name).expanduser() for name in named if name.lower() not in (*_SWITCHES, current)]
    extra = [path for path in paths if path.is_file() and str(path) != current]
    if not extra:
        return

    import certifi

    from provisioner.system.cache import cache_part
    from provisioner.system.files import digest_of, write_atomic

    usual = Path(current if os.path.isfile(current) else certifi.where())
    bundle = b"\n".join(path.read_bytes() for path in dict.fromkeys([usual, *extra]))
    target = cache_part("repodata") / f"{digest_of(bundle, 16)}.pem"
    if not target.exists():
        write_atomic(target, bundle)
    os.environ["SSL_CERT_FILE"] = str(target)


def pip_options() -> dict[str, str]:
    """Return pip's settings from its files and PIP_ variables, by names such as "index-url".

    The files' [global] and [install] sections count, and only the variables that we use. As in pip,
    [install] in any file comes before [global] in any other.
    """
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(os.path.isfile, _pip_files()):
        import configparser

        from provisioner.system.files import read_text

        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(path))
        except configparser.Error as error:
            # Its message would quote the line, which may hold a password.
            message = f"pip's configuration file {path} can't be parsed."
            raise ProvisionError("settings-invalid", message, "Correct the file.") from error
        for section in filter(parser.has_section, sections):
            items = parser.items(section)
            sections[section] |= {key.replace("_", "-"): value for key, value in items}

    options = sections["global"] | sections["install"]
    for key in ("index-url", "proxy", "cert", "trusted-host"):
        if value := os.environ.get(f"PIP_{key.upper().replace('-', '_')}"):
            options[key] = value
    return options


def _pip_files() -> list[Path]:
    """Return the places of pip's configuration files, in pip's order: later ones win."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []

    home = Path.home()
    if sys.platform == "win32":
        system = [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "pip/pip.ini")]
        user = [home / "pip/pip.ini", Path(os.environ.get("APPDATA", home), "pip/pip.ini")]
    else:
        shared = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")
        system = [*(Path(folder, "pip/pip.conf") for folder in shared), Path("/etc/pip.conf")]
        config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
        user = [home / ".pip/pip.conf", config / "pip/pip.conf"]
    if sys.platform == "darwin":
        support = "Library/Application Support/pip"
        system.append(Path("/", support, "pip.conf"))
        if (home / support).is_dir():  # otherwise pip uses ~/.config there too
            user[-1] = home / support / "pip.conf"

    if chosen and os.path.isfile(chosen):
        return [*system, Path(chosen)]
    return system + user


def _conda_options() -> dict[str, Any]:
    """Return conda's settings from the system's and user's condarc files and CONDA_ variables.

    A later file's value replaces an earlier one's whole. Only the two variables that we use count.
    """
    home = Path.home()
    system = Path("C:/ProgramData/conda" if sys.platform == "win32" else "/etc/conda")
    folders = (system, home / ".config/conda", home / ".conda")
    paths = [folder / name for folder in folders for name in (".condarc", "condarc")]
    paths += [home / ".condarc", Path(os.environ.get("CONDARC", ""))]

    options: dict[str, Any] = {}
    for path in filter(os.path.isfile, paths):
        from provisioner.system.files import read_text
        from provisioner.system.yamlfile import parse_yaml

        found = parse_yaml(read_text(path), str(path))
        if isinstance(found, dict):
            options |= found

    for key in ("channel_alias", "ssl_verify"):
        if value := os.environ.get(f"CONDA_{key.upper()}"):
            options[key] = value
    return options
