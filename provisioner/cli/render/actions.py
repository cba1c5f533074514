"""An action as the command that carries it out, by what was typed and whose environment it is."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from provisioner.cli import arguments
from provisioner.cli.invocation import Invocation
from provisioner.cli.render import edits
from provisioner.cli.render.command_line import CommandLine, options_of
from provisioner.errors import ProvisionError
from provisioner.planning import moving, wsl
from provisioner.planning.release_spec import usual_name
from provisioner.problems import Action, Command, Edit, InWsl, Manual, Repair, Retry, Shell, Sync
from provisioner.project.project import Project
from provisioner.project.request import FIELDS, Request
from provisioner.system.wsl import caller

# Typed for one command, they still hold for the one that is suggested in its place.
_CARRIED_OVER = ("--no-install", "--gpu", "--driver", "--json", "--requirements", "--wsl")


class Speller:
    """`is_done`: the typed command has done its work by the time that the fix is typed."""

    def __init__(self, invocation: Invocation, is_done: bool) -> None:
        self.subject, self.program = invocation.subject, list(invocation.program)
        words = list(invocation.words)
        if invocation.verb:
            words.remove(invocation.verb)
        self.typed = CommandLine.parse(invocation.verb, words)
        self.is_done = is_done and not self.typed.has("--dry-run")
        self.has_moved_on = self.is_done and self.typed.verb != "run"
        self.project = Project(Path(self.subject.root)) if self.subject.root else Project.find()
        self.name = self.subject.name or "".join(self.typed.values("--name")[-1:])
        self.requests: dict[str, Request] = {}
        with suppress(ProvisionError, OSError):  # it may be what the problem is about
            self.requests = self.project.requests

    def words(self, action: Action | None) -> list[str]:
        match action:
            case Shell(words) if caller() and words[0] == "pip":
                return self.words(Command("run", words))
            case Shell(words) if caller() and words[0].startswith("/"):
                return ["provision", "wsl", "run", *words]
            case Shell(words):
                return list(words)
            case Manual(_, then):
                return self.words(then)
            case InWsl(edit):
                # The option itself puts Linux in the place of Windows.
                replaced, added = (
                    {name: value for name, value in part.items() if name != "platforms"}
                    for part in (edit.set, edit.add)
                )
                retry = edit.retry._replace(add=(*edit.retry.add, "--wsl"))
                return self._editing(Edit(replaced, added, edit.drop, retry))
            case Retry(("--prefix", _)) if "--prefix" not in options_of(self.typed.verb):
                return self.words(Sync(action.add))
            case Retry(add) if self.typed.verb == "wsl":  # whose options follow its subcommand
                typed = [word for option in self.typed.options for word in option]
                return ["provision", "wsl", *self.typed.arguments, *typed, *add, *self.program]
            case Retry() if self.typed.verb == "fix" and not edits.takes(self.typed, action.add):
                return self._editing(Edit(retry=action))
            case Retry():
                return self.typed.retried(action).words + self.program
            case Sync(options, name):
                return self.words(Command("sync", options, name))
            case Repair(python, options):
                return ["provision", "repair", "--python", python or self.subject.python, *options]
            case Command(verb, options, name):
                name = "" if "--name" in options else name or self.name
                return ["provision", verb, *self._naming(verb, name), *options]
            case Edit():
                return self._editing(action)
        return []

    def _naming(self, verb: str, name: str) -> list[str]:
        is_needed = name and set(self.requests) - {name} and verb != "create"
        return ["-n", name] if is_needed and "-n" in options_of(verb) else []

    def _editing(self, edit: Edit) -> list[str]:
        if self.subject.python:
            return self._for_anothers_environment(edit)
        typed, stored = self.typed, self._stored()
        if typed.verb == "create":
            return self._creating_again(edit).words
        platforms = stored.platforms if stored else ()
        takes_a_request = typed.has("--tf") or (typed.verb == "run" and typed.has("--with"))
        if typed.verb == "fix":  # once it has made its project, the usual commands change that
            takes_a_request = not stored
        if takes_a_request and edits.can_take(typed, edit) and not self.has_moved_on:
            return edits.edited(typed, edit, platforms).retried(edit.retry).words + self.program
        if stored and not (typed.verb == "run" and typed.has("--tf")):
            return self._changing(stored, edit).words
        if typed.verb == "fix":  # which hasn't made its project yet
            source = "".join(typed.values("--from")[-1:]) or "."
            kept = (
                o for o in typed.without("--from", "--json").options if o[0] in options_of("create")
            )
            line = CommandLine("create", (("--from", source), *kept))
            return edits.edited(line, edit).retried(edit.retry).words
        if typed.has("--tf") or edit.set:
            kept = (o for o in typed.options if o[0] in options_of("create") and o[0] != "--json")
            line = edits.edited(CommandLine("create", tuple(kept)), edit).retried(edit.retry)
            if typed.verb == "explain":
                return [*line.words, "--from", "."]  # the log's project
            return line.words
        return self._for_anothers_environment(edit)

    def _stored(self) -> Request | None:
        with suppress(ProvisionError):
            return self.requests[self.project.pick(self.name)] if self.requests else None
        return None

    def _creating_again(self, edit: Edit) -> CommandLine:
        line = edits.edited(self.typed, edit)
        release = ".".join(str(edit.set.get("tensorflow", "")).split(".")[:2])
        keeps_its_name = self.name or not release or release in self.typed.values("--tf")
        if self.is_done and keeps_its_name:
            line = line.retried(Retry(("--force",)))
        return line.retried(edit.retry)

    def _changing(self, stored: Request, edit: Edit) -> CommandLine:
        name, asked = self.project.pick(self.name), moving.edited(stored, self._typed_edit())
        if self.has_moved_on:  # and `upgrade` has renamed an environment with the usual name
            name = usual_name(asked) if name == usual_name(stored) else name
            stored = asked
        if "--wsl" in edit.retry.add:  # which adds Linux by itself
            stored = wsl.with_linux(stored)
            asked = replace(wsl.with_linux(asked), platforms=stored.platforms)
        line = edits.changing(stored, wanted := moving.edited(asked, edit))
        if not edits.takes(line, edit.retry.add):
            line = edits.replacing(wanted)
        is_implied = name == usual_name(wanted) if line.verb == "create" else len(self.requests) < 2
        takes = options_of(line.verb).keys() & _CARRIED_OVER
        carried = tuple(option for option in self.typed.options if option[0] in takes)
        line = replace(line, options=line.options + carried)
        return line.retried(Retry(() if is_implied else ("--name", name))).retried(edit.retry)

    def _typed_edit(self) -> Edit:
        """What the typed command was to change in the project's request."""
        typed, root = self.typed, self.project.root
        if typed.verb == "remove":
            return Edit(drop=typed.arguments)
        if typed.verb not in ("add", "upgrade", "lock"):
            return Edit()
        given: dict[str, Any] = {}
        for name, row in FIELDS.items():
            values = typed.values(row.flag)
            single = "".join(values[-1:]) if row.kind == "text" else typed.has(row.flag)
            given[name] = single if row.kind in ("text", "switch") else values
        added = [f"-e {text}" if typed.has("--editable") else text for text in typed.arguments]
        given["conda_requirements" if typed.has("--conda") else "requirements"] += added
        return arguments.request(root, **given).as_edit()

    def _for_anothers_environment(self, edit: Edit) -> list[str]:
        """pip changes packages in place. Anything else takes a new environment beside it."""
        python = self.subject.python
        pip = [python, "-m", "pip"] if python else ["pip"]
        if not (edit.set or self.subject.is_shared or edit.retry.add):
            if set(edit.add) == {"requirements"} and not edit.drop:
                return [*pip, "install", *map(str, edit.add["requirements"])]
            if not edit.add:
                return [*pip, "uninstall", *edit.drop]
        line = CommandLine("create", (("--from", python or "."),))
        return edits.edited(line, edit).retried(edit.retry).words
