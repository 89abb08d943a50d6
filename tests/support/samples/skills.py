"""Skills, as an admin saves them through the harness."""

from orchestra.actions.skills.versions import create_skill, edit_skill
from orchestra.queries.skills.versions import version_of
from orchestra.schemas.skills import NewSkill, SkillChanges
from orchestra.schemas.validation_errors import validated
from support.action_harness import ADA

BODY = "Run the tests.\n\nTag it.\n\nTell the walrus."


def add_skill(harness, name="release", by=ADA, **fields):
    given = {"name": name, "description": "How we cut a release", "body": BODY} | fields
    return harness.do(create_skill, by, validated(NewSkill, given))


def change_skill(harness, skill="release", by=ADA, **changes):
    return harness.do(edit_skill, by, skill, validated(SkillChanges, changes).edit)


def stored(harness, name="release", number=None):
    return harness.actions.database.read_now(version_of, name, number)
