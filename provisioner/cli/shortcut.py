"""`run` and `sync` in their plainest forms. Loading the parser would take as long as they do."""

from provisioner.cli.output import reporter


def without_parser(arguments: list[str]) -> int | None:
    """The exit status, or None for a command line that needs the parser."""
    verb, *words = arguments or [""]
    name = ""
    if words[:1] in (["-n"], ["--name"]) and len(words) > 1:
        _, name, *words = words
    if verb == "run" and words and not words[0].startswith("-"):
        from provisioner.commands.run import installed_environment, is_script, run_program

        if not is_script(words[0]):
            return run_program(installed_environment(name, reporter, syncing=True), words, reporter)
    if verb == "sync" and words in ([], ["--locked"]):
        from provisioner.cli.results import emit_result
        from provisioner.commands.sync import SyncOptions, sync

        emit_result(False, sync(name, SyncOptions(locked=bool(words)), reporter))
        return 0
    return None
