"""Getting an environment ready for `fix`, past every refusal that has a fix of its own."""

from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from provisioner.catalog.releases import minor_of
from provisioner.commands.create import CreateOptions, create, prepare
from provisioner.commands.sync import SyncOptions, sync
from provisioner.commands.upgrade import with_usual_name
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.environment.state import read_state
from provisioner.errors import MovingToWsl, PackageError, ProvisionError, UsageError
from provisioner.fix.change import Change, Kept
from provisioner.fix.command_needs import needs_of_command
from provisioner.fix.consent import Agreeing, Consent, NeedsAYes
from provisioner.locking.model import LockOptions
from provisioner.planning.compatibility import has_no_card, runs_without_card
from provisioner.planning.fixes import edit_of
from provisioner.planning.release_choice import known_release
from provisioner.planning.release_spec import usual_name
from provisioner.problems import Edit, Fix, InWsl, adding, cpu_build_on, in_offered_order
from provisioner.project import saving
from provisioner.project.edits import joined
from provisioner.project.project import Local, Project
from provisioner.project.request import Request
from provisioner.reporting import Quiet, Reporter
from provisioner.system.host import Host
from provisioner.system.wsl import in_our_distribution
from provisioner.workflow.apply import apply
from provisioner.workflow.cuda_choice import without_cuda_if_no_card
from provisioner.workflow.newer_releases import look_up
from provisioner.workflow.relock import lock_edit
from provisioner.workflow.workspace import exclusive, opened

_MOST_REFUSALS = 20
# Each of their fixes gives other results, so the first is no better than the rest.
_OPEN_QUESTIONS = ("release-ambiguous",)


class _Way(NamedTuple):
    """Past a refusal."""

    edit: Edit
    obstacle: str
    question: str
    because: str  # for provision.toml, so with none of the refusal's own words
    others: list[Fix]
    is_in_wsl: bool = False


def _way_past(refusal: ProvisionError) -> _Way | None:
    is_unbuilt = isinstance(refusal, PackageError) and refusal.code == "build-failed"
    if isinstance(refusal, PackageError) and is_unbuilt and refusal.package and refusal.version:
        pin, later = (
            f"{refusal.package} {refusal.version}",
            adding(f"{refusal.package}>{refusal.version}"),
        )
        return _Way(
            later, f"{pin} no longer builds.", "Take a later version?", f"{pin} doesn't build", []
        )
    if not refusal.fixes or refusal.code in _OPEN_QUESTIONS:
        return None
    first, *others = in_offered_order(refusal.fixes)
    is_in_wsl = isinstance(first.action, InWsl)
    edit = None if first.needs_a_person else edit_of(first)
    if edit is None or "--cuda-dir" in edit.retry.add:
        return None
    question = f"{first.summary} ({first.cost})?" if first.cost else f"{first.summary}?"
    return _Way(edit, refusal.message, question, f"a refusal ({refusal.code})", others, is_in_wsl)


@dataclass
class Setup:
    root: Path
    name: str
    from_path: Path | None
    typed: Request  # what `create`'s options say
    without: tuple[str, ...]
    wsl: bool
    consent: Consent
    host: Host
    reporter: Reporter
    cures: list[Kept] = field(default_factory=list)
    _followed: list[Edit] = field(default_factory=list)  # the fixes of refusals

    @property
    def _typed_local(self) -> Local:
        return Local(wsl=self.wsl or None)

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
        way = _way_past(refusal)
        if not way or (self._with(way.edit) == self._with(Edit()) and not way.is_in_wsl):
            return False
        if not self.consent.to(f"{way.obstacle} {way.question}"):
            raise NeedsAYes(f"{way.obstacle} {way.question}", way.others)
        if way.is_in_wsl:
            self.reporter.say(f"{way.obstacle} Going on inside WSL2")
            raise MovingToWsl(InWsl(self._with(way.edit)._replace(retry=way.edit.retry)))
        self.reporter.say(f"{way.obstacle} Going on with {Change(way.edit)}")
        self.cures.append(Kept(str(Change(way.edit)), way.because))
        self._followed.append(way.edit)
        self.consent.note_chosen(way.edit)
        return True

    def _with(self, edit: Edit) -> Edit:
        """The fixes that were followed, and then this one."""
        return reduce(joined, [*self._followed, edit], Edit())

    def _install(self) -> None:
        project = opened(self.reporter)
        if self.from_path or not project.requests:
            self._create(project)
        else:
            self._update(project)
        for edit, cure in zip(self._followed, self.cures, strict=True):
            saving.note_reason(Project.find(), self.name, edit, f"fix: {cure.because}")

    def _create(self, project: Project) -> None:
        followed = self._with(Edit())
        dropped = set(followed.drop) - Request("").updated(followed).package_names
        typed, without = self.typed.updated(followed), (*self.without, *sorted(dropped))
        source, local = self.from_path or self.root, Local(wsl=self.wsl or in_our_distribution())
        options = CreateOptions(typed, self.name, source, without, local, root=self.root)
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
        options = replace(options, local=replace(options.local, cuda=False))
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
        stored = read_environment(project, self.name, self._typed_local)
        edit = joined(self.typed.as_edit()._replace(drop=self.without), self._with(Edit()))
        here = self.host.platform
        is_cuda_spare = (
            has_no_card(self.host) and stored.request.updated(edit).sources.get(here) != "none"
        )
        if is_cuda_spare and here not in edit.add.get("sources", {}):
            edit = self._for_a_build_that_imports(stored, edit)
        if stored.request.updated(edit) != stored.request:
            self._change(edit)
            new = read_environment(Project.find(), self.name)
            self.name = with_usual_name(new, minor_of(stored.tensorflow), self.reporter)
        else:
            is_new = is_cuda_spare and stored.local.cuda is None and not read_state(stored.prefix)
            local = replace(self._typed_local, cuda=False if is_new else None)
            sync(self.name, SyncOptions(local), self.reporter)

    def _for_a_build_that_imports(self, stored: LockedEnvironment, edit: Edit) -> Edit:
        """On a machine with no card. A lock that others share isn't changed unasked."""
        here = self.host.platform
        if "tensorflow" in edit.set:
            look_up(edit.set["tensorflow"])
            imports = runs_without_card(known_release(edit.set["tensorflow"]), here)
            return edit if imports else joined(edit, cpu_build_on(here))
        if stored.is_installable and not stored.imports_without_cuda:
            message = f"This build of TensorFlow {stored.release.minor} can't be imported "
            message += "without an NVIDIA GPU, and none is found."
            fix = Fix(
                "Use its CPU build", cpu_build_on(here), "no GPU for anyone who shares the lock"
            )
            raise ProvisionError("cuda-needed", message, fix)
        return edit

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
            stored = read_environment(project, self.name, self._typed_local)
            locked = lock_edit(stored, edit, self.host, self.reporter, options)
            if locked.plan and "tensorflow" in edit.set:
                self.reporter.warn(*locked.plan.warnings)
            apply(without_cuda_if_no_card(locked, self.host), self.reporter)
