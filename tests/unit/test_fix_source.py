"""Which libraries the values in a failing statement come from."""

import pytest

from provisioner.failure.failure import Frame
from provisioner.fix.source import Statement


@pytest.mark.parametrize(
    "assignment",
    [
        "table = pd.read_csv(path)",
        "table: object = pd.read_csv(path)",
        "table += pd.read_csv(path)",
        "print(table := pd.read_csv(path))",
        "for table in pd.read_csv(path): pass",
        "async for table in pd.read_csv(path): pass",
        "with pd.read_csv(path) as table: pass",
    ],
)
def test_a_variable_is_followed_through_every_kind_of_assignment(tmp_path, assignment):
    program = tmp_path / "main.py"
    lines = ["import pandas as pd, numpy", "other = numpy.ones(1)", assignment, "table.append(1)"]
    program.write_text("\n".join(lines))

    origins = Statement(Frame(str(program), len(lines))).origins

    assert set(origins) == {"pandas", "pandas.read_csv"}
