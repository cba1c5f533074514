"""Getting an environment ready for `fix`, past every refusal that has a fix of its own."""

from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path

from provisioner.commands.create import CreateOptions, create, prepare
from provisioner.commands.sync import SyncOptions, sync
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.environment.state import read_state
from provisioner.errors import PackageError, ProvisionError, UsageError
from provisioner.fix.change import Change, Kept
from provisioner.fix.command_needs import needs_of_command
from provisioner.fix.consent import Agreeing, Consent, NeedsAYes
from provisioner.locking.model import LockOptions
from provisioner.planning.compatibility import has_no_card, runs_without_card
from provisioner.planning.release_spec import usual_name
from provisioner.problems import Edit, Fix, adding, cpu_build_on
from provisioner.project import saving
from provisioner.project.edits import joined
from provisioner.project.project import Local, Project
from provisioner.project.request import Request
from provisioner.reporting import Quiet, Reporter
from provisioner.system.host import Host
from provisioner.workflow.apply import apply
from provisioner.workflow.cuda_choice import without_cuda_if_no_card
from provisioner.workflow.relock import lock_edit
from provisioner.workflow.workspace import exclusive, opened

_MOST_REFUSALS = 20
# Each of their fixes gives other results, so the first is no better than the rest.
_OPEN_QUESTIONS = ("release-ambiguous",)


@dataclass
class Setup:
    root: Path
    name: str
    from_path: Path | None
    typed: Request  # what `create`'s options say
    without: tuple[str, ...]
    consent: Consent
    host: Host
    reporter: Reporter
    cures: list[Kept] = field(default_factory=list)
    _followed: list[Edit] = field(default_factory=list)  # the fixes of refusals

    @property
    def _edit(self) -> Edit:
        return reduce(joined, self._followed, Edit())

    def get_ready(self, command: list[str], most_cures: int) -> None:
        """Raises `NeedsAYes` where a question isn't answered with yes."""
        while True:
            try:
                self._install()
                break
            except UsageError:
                raise
            except ProvisionError as refusal:
                if len(self.cures) >= min(most_cures, _MOST_REFUSALS) or not self._follow(refusal):
                    raise
        self._supply(command)

    def _follow(self, refusal: ProvisionError) -> bool:
        """Takes its first fix, if that is a change to the request which hasn't been made yet."""
        is_old_pin = isinstance(refusal, PackageError) and refusal.code == "build-failed"
        if isinstance(refusal, PackageError) and is_old_pin and refusal.package and refusal.version:
            pin = f"{refusal.package} {refusal.version}"
            because, question = (
                f"{pin} doesn't build",
                f"{pin} no longer builds. Take a later version?",
            )
            fix = Fix("", adding(f"{refusal.package}>{refusal.version}"))
        elif refusal.fixes and refusal.code not in _OPEN_QUESTIONS:
            fix, because = refusal.fixes[0], f"a refusal ({refusal.code})"
            cost = f" ({fix.cost})" if fix.cost else ""
            question = f"{refusal.message}\n{fix.summary}{cost}?"
        else:
            return False
        edit = fix.action
        if not isinstance(edit, Edit) or "--cuda-dir" in edit.retry.add:
            return False
        if joined(self._edit, edit)[:3] == self._edit[:3]:
            return False
        if not self.consent.to(question):
            raise NeedsAYes(question, refusal.fixes[1:] if fix.summary else [])
        self.reporter.say(f"{question.rpartition('?')[0]}: yes. Going on with {Change(edit)}")
        self.cures.append(Kept(str(Change(edit)), because))
        self._followed.append(edit)
        self.consent.note_chosen(edit)
        return True

    def _install(self) -> None:
        project = opened(self.reporter)
        if self.from_path or not project.requests:
            self._create(project)
        else:
            self._update(project)
        for edit, cure in zip(self._followed, self.cures, strict=True):
            saving.note_reason(Project.find(), self.name, edit, f"fix: {cure.because}")

    def _create(self, project: Project) -> None:
        asked = Request("").updated(self._edit)
        options = CreateOptions(
            self.typed.updated(self._edit),
            self.name,
            self.from_path or self.root,
            (*self.without, *(name for name in self._edit.drop if name not in asked.package_names)),
            root=self.root,
        )
        if has_no_card(self.host):
            options = self._for_the_cpu(options)
        reporter = Agreeing(self.reporter) if self.consent.is_given else self.reporter
        self.name = create(options, self.host, reporter).name
        if self.name not in project.requests:
            # Unless the files gave a patch, we chose.
            is_pinned = Project.find().requests[self.name].tensorflow.count(".") > 1
            ours = {"python"} if is_pinned else {"python", "tensorflow"}
            self.consent.chosen_by_us |= {name for name in ours if not getattr(self.typed, name)}

    def _for_the_cpu(self, options: CreateOptions) -> CreateOptions:
        """The GPU's build, less its libraries, where that runs here: its lock serves a teammate."""
        here, typed = self.host.platform, options.typed
        if typed.sources.get(here):
            return options
        options = replace(options, local=Local(cuda=False))
        on_the_cpu = replace(options, typed=typed.updated(cpu_build_on(here)))
        try:
            plan = prepare(on_the_cpu, Project(self.root), self.host, Quiet(self.reporter))[2]
        except ProvisionError:  # which `create` meets too, and tells of
            return options
        return options if runs_without_card(plan.release, here) else on_the_cpu

    def _update(self, project: Project) -> None:
        """What was typed changes the environment, as `upgrade` and `add` would."""
        usual = usual_name(self.typed) if self.typed.tensorflow else ""
        self.name = project.pick(self.name or (usual if usual in project.requests else ""))
        stored = read_environment(project, self.name)
        edit = joined(self.typed.as_edit()._replace(drop=self.without), self._edit)
        self._require_a_build_that_imports(stored, edit)
        if stored.request.updated(edit) != stored.request:
            self._change(edit)
        else:
            is_new = has_no_card(self.host) and not read_state(stored.prefix)
            local = Local(cuda=False) if is_new and stored.local.cuda is None else Local()
            sync(self.name, SyncOptions(local), self.reporter)

    def _require_a_build_that_imports(self, stored: LockedEnvironment, edit: Edit) -> None:
        here = self.host.platform
        is_decided = "tensorflow" in edit.set or here in edit.add.get("sources", {})
        if is_decided or not (has_no_card(self.host) and stored.is_installable):
            return
        if not stored.imports_without_cuda:
            message = f"This build of TensorFlow {stored.release.minor} can't be imported "
            message += "without an NVIDIA GPU, and none is found."
            fix = Fix(
                "Use its CPU build", cpu_build_on(here), "no GPU for anyone who shares the lock"
            )
            raise ProvisionError("cuda-needed", message, fix)

    def _supply(self, command: list[str]) -> None:
        """The package that holds the command, and for tests what the project lists for them."""
        needs = needs_of_command(command, read_environment(Project.find(), self.name))
        if not needs:
            return
        if not self.consent.to(needs.question):
            raise NeedsAYes(needs.question, [])
        self.reporter.say(f"The command needs {needs}")
        names = frozenset(Request("").updated(needs.edit).package_names)
        self._change(needs.edit, LockOptions(movable=names, droppable=names - {"pytest"}))
        self.cures.append(Kept(str(needs), "the command"))
        self.consent.note_chosen(needs.edit)

    def _change(self, edit: Edit, options: LockOptions | None = None) -> None:
        with exclusive(self.reporter) as project:
            stored = read_environment(project, self.name)
            locked = lock_edit(stored, edit, self.host, self.reporter, options)
            if locked.plan and "tensorflow" in edit.set:
                self.reporter.warn(*locked.plan.warnings)
            apply(without_cuda_if_no_card(locked, self.host), self.reporter)
