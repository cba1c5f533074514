"""A fix is planned before it is offered, so that it never leads to a second refusal."""

from collections.abc import Callable, Iterable

from provisioner.errors import ProvisionError
from provisioner.planning.draft import Draft
from provisioner.problems import Edit, Fix, InWsl, Manual, Retry

_MOST_STEPS = 5


class FixPlanner:
    """`plan` raises the refusal of a draft, with fixes that haven't been planned."""

    def __init__(self, draft: Draft, plan: Callable[[Draft], object]) -> None:
        self._draft, self._plan = draft, plan

    def all(self, fixes: Iterable[Fix], fixed: Iterable[str] = ()) -> list[Fix]:
        """Those that plan as they are come first."""
        pairs = [(fix, planned) for fix in fixes if (planned := self.one(fix, fixed))]
        pairs.sort(key=lambda pair: pair[0].summary != pair[1].summary)
        return list({repr(fix.action) + fix.summary: fix for _, fix in pairs}.values())

    def one(self, fix: Fix, fixed: Iterable[str] = ()) -> Fix | None:
        """With the fixes of any refusal that it meets. These may not change `fixed` fields."""
        if not edit_of(fix) or (planned := self._completed(fix, set(fixed), _MOST_STEPS)) is None:
            return None if edit_of(fix) else fix
        return with_edit(planned, self._as_typed(edit_of(planned) or Edit()))

    def _completed(self, fix: Fix, fixed: set[str], steps: int) -> Fix | None:
        request = self._draft.request.updated(edit_of(fix) or Edit())
        try:
            self._plan(self._draft._replace(request=request))
        except ProvisionError as refusal:
            if steps and request != self._draft.request:
                for then in refusal.fixes:
                    edit = then.action
                    may_follow = isinstance(edit, Edit) and fixed.isdisjoint([*edit.set, *edit.add])
                    if may_follow and (
                        whole := self._completed(self._joined(fix, then), fixed, steps - 1)
                    ):
                        return whole
            return None
        return fix

    def _joined(self, fix: Fix, then: Fix) -> Fix:
        first, second = edit_of(fix) or Edit(), edit_of(then) or Edit()
        request, (add, without) = self._draft.request, first.retry
        retry = Retry(add + second.retry.add, without + second.retry.without)
        edit = request.diff(request.updated(first).updated(second))._replace(retry=retry)
        if first.set and first.set.keys() <= second.set.keys() and not (first.add or first.drop):
            return with_edit(then._replace(action=fix.action), edit)  # nothing is left of the first
        summary = f"{fix.summary}, and {then.summary[0].lower()}{then.summary[1:]}"
        cost = "; ".join(filter(None, [fix.cost, then.cost]))
        return with_edit(fix._replace(summary=summary, cost=cost), edit)

    def _as_typed(self, edit: Edit) -> Edit:
        """What a project's files gave is read again for another release, and needs no option."""
        typed, movable = self._draft.typed, self._draft.movable
        if not typed or "tensorflow" not in edit.set:
            return edit
        inferred = {name for name in ("python", "as_of") if not getattr(typed, name)}
        own = tuple(r for r in edit.add.get("requirements", ()) if r.name not in movable)
        return edit._replace(
            set={name: value for name, value in edit.set.items() if name not in inferred},
            add={name: v for name, v in {**edit.add, "requirements": own}.items() if v},
        )


def edit_of(fix: Fix) -> Edit | None:
    """Its change to the request, whatever else it takes."""
    match fix.action:
        case (Edit() as edit) | InWsl(edit) | Manual(then=Edit() as edit):
            return edit
    return None


def with_edit(fix: Fix, edit: Edit) -> Fix:
    match fix.action:
        case InWsl():
            return fix._replace(action=InWsl(edit))
        case Manual() as steps:
            return fix._replace(action=steps._replace(then=edit))
    return fix._replace(action=edit)
