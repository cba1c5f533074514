"""The plugin of pytest that an option, a setting or a fixture belongs to."""

import re
from collections.abc import Iterator

from provisioner.catalog.modules import pytest_plugin_with
from provisioner.failure.failure import Failure
from provisioner.fix.change import Change, explained
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.oracle import Oracle
from provisioner.problems import adding

_LACKS = re.compile(
    r"(?:unrecognized arguments|Unknown config option|Missing required plugins): ([^\n]+)"
    r"|fixture '(\w+)' not found|^\('(\w+)', <\w*Request"
)


def changes(diagnosis: Diagnosis, _: Oracle) -> Iterator[Change]:
    plugins = [
        p for p in plugins_for(diagnosis.failure) if p not in diagnosis.environment.installed
    ]
    if plugins:
        yield explained(adding(*plugins))


def plugins_for(failure: Failure) -> list[str]:
    if "_pytest" not in failure.loaded and "pytest" not in failure.text:
        return []
    said = (
        text for found in _LACKS.findall(f"{failure.message}\n{failure.text}") for text in found
    )
    words = (word for text in said for word in re.findall(r"(?<![\w=./-])[\w-]+", text))
    return list(dict.fromkeys(filter(None, map(pytest_plugin_with, words))))
