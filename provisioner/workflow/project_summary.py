"""What `create --from` says of a project: what was chosen and why, then what needs attention."""

from pathlib import Path

from provisioner.importers.listing import ImportChange
from provisioner.importers.reader import Imported
from provisioner.reporting import Reporter, plural, some_of

# With no more changes than this, each gets a line and its reason.
_FEW_CHANGES = 6


def summarise(imported: Imported, path: Path, reporter: Reporter) -> None:
    base = path.absolute() if path.is_dir() else path.absolute().parent
    files = [str(f.relative_to(base) if f.is_relative_to(base) else f) for f in imported.files]
    models = [Path(model["path"]).absolute() for model in imported.models]
    if models:
        is_named = len(models) == 1 and models != [base]
        files.append(models[0].name if is_named else plural(len(models), "saved model"))
    code = [f"the code of {plural(imported.code_files, 'file')}"] if imported.code_files else []
    reporter.say(f"Read {' and '.join(filter(None, [some_of(files), *code]))} in {base}")
    request = imported.request
    chosen = {"TensorFlow": request.tensorflow, "Python": request.python, "Date": request.as_of}
    for subject, reasons in imported.evidence.items():
        heading = f"{subject} {chosen.get(subject, '')}".strip()
        reporter.say(f"  {heading}: {'; '.join(dict.fromkeys(reasons))}")
    for line in _change_lines(imported.changes, reporter.verbose):
        reporter.say(f"  {line}")
    reporter.warn(*imported.warnings)
    reporter.record("files", [str(file) for file in imported.files])
    if imported.models:
        reporter.record("models", imported.models)
    reporter.record("changes", [change.to_json() for change in imported.changes])
    reporter.record("evidence", {key.lower(): why for key, why in imported.evidence.items()})


def _change_lines(changes: list[ImportChange], verbose: bool) -> list[str]:
    """The evidence has told of TensorFlow's own lines, and a warning tells of what is missing."""

    def of(*kinds: str) -> list[ImportChange]:
        return [change for change in changes if change.kind in kinds]

    def line(change: ImportChange) -> str:
        return f"{change.subject}: {change.action} ({change.reason})"

    if verbose:
        return list(map(line, of("changed", "added", "optional", "left-out", "missing")))
    changed, lines = of("changed"), list[str]()
    if len(changed) <= _FEW_CHANGES:
        lines += map(line, changed)
    else:
        how = [f"{change.subject} ({change.action})" for change in changed]
        lines.append(f"Changed: {some_of(how, _FEW_CHANGES)}")
    for kind, heading, most in (
        ("added", "Added, as the project uses them", 20),
        ("optional", "Not installed, as only some of the code imports them", 20),
        ("left-out", "Left out", 4),
    ):
        if len(some := of(kind)) == 1:
            lines.append(line(some[0]))
        elif some:
            lines.append(f"{heading}: {some_of(dict.fromkeys(c.subject for c in some), most)}")
    is_shortened = len(lines) < len(of("changed", "added", "optional", "left-out"))
    return [*lines, "--verbose gives the reason for each."] if is_shortened else lines
