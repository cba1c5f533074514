"""Getting an environment ready for `fix`, past every refusal that has a fix of its own."""

from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from provisioner.catalog.releases import minor_of
from provisioner.commands.create import CreateOptions, create, plan_environment
from provisioner.commands.sync import SyncOptions, sync
from provisioner.commands.upgrade import with_usual_name
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.environment.state import read_state
from provisioner.errors import MovingToWsl, PackageError, ProvisionError, UsageError
from provisioner.fix.change import Change, SavedChange
from provisioner.fix.command_needs import needs_of_command
from provisioner.fix.consent import AutoYesReporter, Consent, ConsentNeeded
from provisioner.locking.model import LockOptions
from provisioner.planning.compatibility import has_no_card, runs_without_card
from provisioner.planning.fixes import edit_of
from provisioner.planning.release_choice import known_release
from provisioner.planning.release_spec import parse_release_spec, usual_name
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
from provisioner.workflow.newer_releases import add_if_newer
from provisioner.workflow.relock import lock_edit
from provisioner.workflow.workspace import changing_project, open_project

_MOST_REFUSALS = 20
# Refusals that are left to the user: each of their fixes gives other results, so none is the best.
_OPEN_QUESTIONS = ("release-ambiguous",)


class _Workaround(NamedTuple):
    """A change to the request that gets past a refusal."""

    edit: Edit
    obstacle: str  # what was refused, as a sentence
    question: str  # asks whether to make the edit
    because: str  # for provision.toml, so with none of the refusal's own words
    other_fixes: list[Fix]  # for someone who says no
    is_in_wsl: bool = False  # the command must go on inside WSL2


def _workaround_for(refusal: ProvisionError) -> _Workaround | None:
    """Return the change that gets past the refusal, or None if only the user can act or choose.

    That is a later version for a package that doesn't build. Otherwise it is the refusal's first
    fix, if that edits the request and needs no --cuda-dir.
    """
    if isinstance(refusal, PackageError) and refusal.code == "build-failed":
        package, version = refusal.package, refusal.version  # either is "" if it isn't known
        if package and version:
            return _later_version(package, version)
    if not refusal.fixes or refusal.code in _OPEN_QUESTIONS:
        return None

    first, *others = in_offered_order(refusal.fixes)
    edit = None if first.needs_a_person else edit_of(first)
    if edit is None or "--cuda-dir" in edit.retry.add:
        return None
    return _Workaround(
        edit=edit,
        obstacle=refusal.message,
        question=f"{first.summary} ({first.cost})?" if first.cost else f"{first.summary}?",
        because=f"a refusal ({refusal.code})",
        other_fixes=others,
        is_in_wsl=isinstance(first.action, InWsl),
    )


def _later_version(package: str, version: str) -> _Workaround:
    """Return the workaround for a version that doesn't build: asking for any later one."""
    return _Workaround(
        edit=adding(f"{package}>{version}"),
        obstacle=f"{package} {version} no longer builds.",
        question="Take a later version?",
        because=f"{package} {version} doesn't build",
        other_fixes=[],
    )


@dataclass
class Setup:
    """Creates or updates the environment that `fix` starts from, as `FixOptions` describes it."""

    root: Path
    name: str  # as it was typed, until the environment is chosen or made
    from_path: Path | None
    typed: Request  # what `create`'s options say
    without: tuple[str, ...]
    wsl: bool
    consent: Consent
    host: Host
    reporter: Reporter
    cures: list[SavedChange] = field(
        default_factory=list
    )  # the changes that it took, for the report
    has_edited: bool = False  # whether it changed the request of an environment that was there
    _followed: list[Edit] = field(default_factory=list)  # the fixes of refusals that were taken

    @property
    def _typed_local(self) -> Local:
        """The settings for this machine that were typed. Of those, `fix` takes only --wsl."""
        return Local(wsl=self.wsl or None)

    def get_ready(self, command: list[str], most_cures: int) -> None:
        """Install the environment, with the packages that the user's `command` itself needs.

        After a refusal, its fix is applied and the install repeated, up to `most_cures` times and
        never more than `_MOST_REFUSALS`. Any other refusal is raised, and so is `ConsentNeeded`
        where a question isn't answered with yes. Afterwards `name` and `cures` tell what was done.
        """
        while True:
            try:
                self._install()
                break
            except UsageError:
                raise
            except ProvisionError as refusal:
                has_tried_enough = len(self.cures) >= min(most_cures, _MOST_REFUSALS)
                if has_tried_enough or not self._follow_fix_of(refusal):
                    raise
        self._add_what_command_needs(command)

    def _follow_fix_of(self, refusal: ProvisionError) -> bool:
        """Take the refusal's first fix for the next install, and return whether there was one.

        It must be a change to the request which hasn't been made yet. Raises `ConsentNeeded` if the
        user doesn't agree, and `MovingToWsl` if the fix goes on in WSL2.
        """
        workaround = _workaround_for(refusal)
        if not workaround:
            return False
        edit = workaround.edit
        changes_nothing = self._followed_edits(then=edit) == self._followed_edits()
        if changes_nothing and not workaround.is_in_wsl:
            return False

        question = f"{workaround.obstacle} {workaround.question}"
        if not self.consent.agrees_to(question):
            raise ConsentNeeded(question, workaround.other_fixes)
        if workaround.is_in_wsl:
            self.reporter.say(f"{workaround.obstacle} Going on inside WSL2")
            raise MovingToWsl(InWsl(self._followed_edits(then=edit)._replace(retry=edit.retry)))

        self.reporter.say(f"{workaround.obstacle} Going on with {Change(edit)}")
        self.cures.append(SavedChange(str(Change(edit)), workaround.because))
        self._followed.append(edit)
        self.consent.note_chosen(edit)
        return True

    def _followed_edits(self, then: Edit | None = None) -> Edit:
        """Return one edit that makes all the fixes that were followed so far, and `then` too."""
        return reduce(joined, [*self._followed, then or Edit()], Edit())

    def _install(self) -> None:
        """Create or update the environment, and note in provision.toml why each fix was taken."""
        project = open_project(self.reporter)
        if self.from_path or not project.requests:
            self._create(project)
        else:
            self._update(project)

        for edit, cure in zip(self._followed, self.cures, strict=True):
            saving.note_reason(Project.find(), self.name, edit, f"fix: {cure.because}")

    def _create(self, project: Project) -> None:
        """Create the environment from --from or the project's files, with the fixes followed.

        A new one's Python and TensorFlow count as our choices, which may change again without a
        question, unless the user typed them or the files pinned TensorFlow's patch.
        """
        followed = self._followed_edits()
        dropped = set(followed.drop) - Request("").updated(followed).package_names
        options = CreateOptions(
            typed=self.typed.updated(followed),
            name=self.name,
            from_path=self.from_path or self.root,
            without=(*self.without, *sorted(dropped)),
            local=Local(wsl=self.wsl or in_our_distribution()),
            root=self.root,
        )
        if has_no_card(self.host):
            options = self._for_the_cpu(options)
        reporter = AutoYesReporter(self.reporter) if self.consent.is_given else self.reporter
        self.name = create(options, self.host, reporter).name

        if self.name not in project.requests:
            asked = parse_release_spec(Project.find().requests[self.name].tensorflow)
            if not self.typed.python:
                self.consent.chosen_by_us.add("python")
            if not (self.typed.tensorflow or asked.is_one_patch):
                self.consent.chosen_by_us.add("tensorflow")

    def _for_the_cpu(self, options: CreateOptions) -> CreateOptions:
        """Return `options` for a machine with no NVIDIA card, unless they name a source for it.

        The GPU's build is taken, less its libraries, where that runs here, since its lock also
        serves a teammate who has a card. Otherwise the CPU's build is.
        """
        here = self.host.platform
        if options.typed.sources.get(here):
            return options

        without_libraries = replace(options, local=replace(options.local, cuda=False))
        cpu_build = replace(without_libraries, typed=options.typed.updated(cpu_build_on(here)))
        try:
            quiet = Quiet(self.reporter)
            _, _, plan = plan_environment(cpu_build, Project(self.root), self.host, quiet)
        except ProvisionError:  # `create` will meet it too, and report it
            return without_libraries
        return without_libraries if runs_without_card(plan.release, here) else cpu_build

    def _update(self, project: Project) -> None:
        """Install an environment that the project has, with what was typed and the fixes followed.

        Those change its request, as `upgrade` and `add` would. With no change, it is only synced.
        Without a name, the one that is named after the typed --tf is meant, if there is one. One
        that leaves the release it is named after is renamed, and `name` follows.
        """
        usual = usual_name(self.typed) if self.typed.tensorflow else ""
        if not self.name and usual in project.requests:
            self.name = usual
        self.name = project.pick(self.name)
        stored = read_environment(project, self.name, self._typed_local)
        edit = joined(self.typed.as_edit()._replace(drop=self.without), self._followed_edits())

        here = self.host.platform
        is_cuda_useless = (
            has_no_card(self.host) and stored.request.updated(edit).sources.get(here) != "none"
        )
        is_source_chosen = here in edit.add.get("sources", {})
        if is_cuda_useless and not is_source_chosen:
            edit = self._for_a_build_that_imports(stored, edit)

        if stored.request.updated(edit) != stored.request:
            self._apply_edit(edit)
            self.has_edited = True
            changed = read_environment(Project.find(), self.name)
            self.name = with_usual_name(changed, minor_of(stored.tensorflow), self.reporter)
            return

        local = self._typed_local
        if is_cuda_useless and stored.local.cuda is None and not read_state(stored.prefix):
            local = replace(local, cuda=False)  # a first install leaves NVIDIA's libraries out
        sync(self.name, SyncOptions(local), self.reporter)

    def _for_a_build_that_imports(self, stored: LockedEnvironment, edit: Edit) -> Edit:
        """Return `edit`, with the CPU's build if it moves to a release that needs a card to import.

        This is for a machine with no card. If the release stays and can't be imported, that is
        refused with the same fix, since a lock that others share isn't changed unasked.
        """
        here = self.host.platform
        if "tensorflow" in edit.set:
            add_if_newer(edit.set["tensorflow"])
            imports = runs_without_card(known_release(edit.set["tensorflow"]), here)
            return edit if imports else joined(edit, cpu_build_on(here))

        if stored.is_installable and not stored.imports_without_cuda:
            message = (
                f"This build of TensorFlow {stored.release.minor} can't be imported "
                "without an NVIDIA GPU, and none is found."
            )
            cost = "no GPU for anyone who shares the lock"
            fix = Fix("Use its CPU build", cpu_build_on(here), cost)
            raise ProvisionError("cuda-needed", message, fix)
        return edit

    def _add_what_command_needs(self, command: list[str]) -> None:
        """Add the package that holds the user's `command`, if the environment lacks it.

        That is a well-known package such as pytest, or the project itself. Any other missing
        program is passed over. With pytest comes what the project lists for its tests. Raises
        `ConsentNeeded` if that takes the user's yes and doesn't get it.
        """
        needs = needs_of_command(command, read_environment(Project.find(), self.name))
        if not needs:
            return
        if not self.consent.agrees_to(needs.question):
            raise ConsentNeeded(needs.question, [])

        self.reporter.say(f"The command needs {needs}")
        names = frozenset(Request("").updated(needs.edit).package_names)
        self._apply_edit(needs.edit, LockOptions(movable=names, droppable=names - {"pytest"}))
        self.cures.append(SavedChange(str(needs), "the command"))
        self.consent.note_chosen(needs.edit)

    def _apply_edit(self, edit: Edit, options: LockOptions | None = None) -> None:
        """Make the edit to the environment's request, then lock, install and save it.

        On a machine with no NVIDIA card, it may leave NVIDIA's libraries out without asking.
        """
        with changing_project(self.reporter) as project:
            stored = read_environment(project, self.name, self._typed_local)
            locked = lock_edit(stored, edit, self.host, self.reporter, options)
            if locked.plan and "tensorflow" in edit.set:
                self.reporter.warn(*locked.plan.warnings)
            apply(without_cuda_if_no_card(locked, self.host), self.reporter)
