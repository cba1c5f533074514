"""What each alternative to a release is, what it costs and how far it was tested."""

from provisioner.catalog.data import load


def description(kind: str, **values: str) -> tuple[str, str, str]:
    """What it is, its cost and how it was tested. alternatives.toml has the kinds."""
    row = load("alternatives")[kind]
    return row["what"].format(**values), row.get("cost", ""), row["tested"]
