"""Saves what a crew file's merge has decided for a skill."""

from orchestra.actions.context import ActionContext
from orchestra.actions.skills.versions import save_version
from orchestra.core.crew_file_merge import Merge
from orchestra.core.crew_file_values import plain
from orchestra.core.people.permissions import OPERATOR
from orchestra.queries.crew_files.current_settings import skill_settings
from orchestra.queries.skills.versions import skill_fields
from orchestra.schemas.skills import SkillSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import SkillVersion


def apply_skill(ctx: ActionContext, spec: SkillSpec, old: SkillVersion | None, merge: Merge) -> None:
    if old is None:
        save_version(ctx, OPERATOR, spec)
        return
    fields = skill_fields(old) | merge.values
    if "files" in merge.values:
        # The merge knows a file only by its digest. Those that it took from the crew file need their bytes.
        wanted = skill_settings(spec)["files"] or {}
        merged = (merge.values["files"] or {}).items()
        fields["files"] = {path: spec.files[path] if wanted.get(path) == it else plain(it) for path, it in merged}
    save_version(ctx, OPERATOR, validated(SkillSpec, fields))
