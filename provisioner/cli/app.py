"""The commands' registry, and parsing the command line."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import typer

from provisioner import __version__
from provisioner.cli.help import COMMANDS, CommandWithGroups, Overview
from provisioner.cli.invocation import RUN_A_PROGRAM
from provisioner.errors import UsageError


def build_app(loaded: Collection[str] = COMMANDS) -> typer.Typer:
    """Each command is the function of its name in the module of its name.

    With none of them in `loaded`, all are there by name, for help and suggestions.
    """
    app = typer.Typer(
        cls=Overview,
        rich_markup_mode=None,  # rich's help would double the time to start
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(provision)
    for name in loaded or COMMANDS:
        members = vars(import_module(f"provisioner.cli.{name}")) if loaded else {name: lambda: None}
        command, summary = members.get(name) or members[f"{name}_"], COMMANDS[name].summary
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=summary)
        else:
            settings = {"allow_interspersed_args": name not in RUN_A_PROGRAM}
            app.command(name, cls=CommandWithGroups, help=summary, context_settings=settings)(
                command
            )
    return app


def provision(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", "-V", help="Print the version.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show more detail.")] = False,
) -> None:
    """TensorFlow environments with exactly the right CUDA, cuDNN, Python and NumPy."""
    if version or not context.invoked_subcommand:
        typer.echo(f"provision {__version__}" if version else context.get_help())
        raise typer.Exit(0 if version else 2)


def call(called: str, arguments: list[str]) -> int:
    completing = "_PROVISION_COMPLETE" in os.environ
    app = build_app(COMMANDS if completing else COMMANDS.keys() & {called})
    try:
        with _as_usage_errors():
            status = app(arguments, "provision", standalone_mode=False, windows_expand_args=False)
    except typer.Abort:
        return 130
    return status if isinstance(status, int) else 0


def check_usage(verb: str, arguments: list[str]) -> None:
    """Refuse a command line that the parser would refuse. Nothing is run."""
    group: Any = typer.main.get_command(build_app([verb]))
    words = [word for word in arguments if word != "--verbose"]
    words.remove(verb)
    with _as_usage_errors():
        group.commands[verb].make_context(f"provision {verb}", words)


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    try:
        yield
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "provision"
        raise UsageError("usage", error.format_message(), f"See: {command} --help") from error
