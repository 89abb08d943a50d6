"""Skills in crew files: folders, applying again, and export."""

import os

import pytest

from orchestra.actions.crew_files import DryRun, apply_crew_file
from orchestra.actions.skills.versions import delete_skill
from orchestra.core.errors import Invalid
from orchestra.queries.crew_files.current_settings import installation_settings
from orchestra.queries.skills.versions import file_of
from orchestra.schemas.crew_file import read_crew_file
from orchestra.store.tables import Agent, Skill
from orchestra.text.crew_files import write_crew_file
from support.action_harness import ADA
from support.samples.skills import change_skill, stored

CREW = '[skills.Release]\npath = "skills/release"\n'
AGENT = '[agents.a]\nrunner = { kind = "script", replies = ["Hi."] }\nskills = ["release"]\n'
FILES = {"Logo.PNG": b"\x89PNG\x00\xff", "ref/Notes.md": b"\xef\xbb\xbfOne\r\nTwo\r\n", "run.sh": b"#!/bin/sh\n"}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "skills/release/ref").mkdir(parents=True)
    main = (
        b"\xef\xbb\xbf---\r\nname: other\r\ndescription: >\r\n  Use when:\r\n  asked\r\nx-ours: 1\r\n---\r\nTag it.\r\n"
    )
    for path, data in (FILES | {"skill.md": main, ".env": b"KEY=secret"}).items():
        (folder.parent / path).write_bytes(data)
    (folder.parent / "run.sh").chmod(0o755)
    return folder.parent


def apply(harness, folder, text=CREW, **options):
    return harness.do(apply_crew_file, read_crew_file(text.encode(), folder and folder.parent.parent), **options)


def contents(harness):
    skill = stored(harness)
    return {path: harness.actions.database.read_now(file_of, skill, path) for path in skill.files}


def test_a_folder_is_stored_byte_for_byte_and_its_export_applies_without_it(harness, folder):
    (folder / "again.sh").symlink_to("run.sh")
    assert apply(harness, folder, CREW + AGENT) == ["skill release: created", "agent a: created"]
    first = stored(harness)
    assert first[:5] == ("release", 1, "Use when: asked", "Tag it.", "x-ours: 1")
    assert contents(harness) == FILES | {"again.sh": FILES["run.sh"]}
    assert [path for path, file in first.files.items() if file["executable"]] == ["again.sh", "run.sh"]
    exported = write_crew_file(harness.actions.database.read_now(installation_settings, harness.actions.vault))
    assert apply(harness, None, exported) == ["skill release: unchanged", "agent a: unchanged"]
    apply(harness, None, exported.replace("skills.release", "skills.copy"))
    assert stored(harness, "copy")[1:6] == first[1:6] and harness.rows(Agent)[0].skills == ["release"]


def test_applying_again_keeps_what_was_changed_in_the_page(harness, folder):
    apply(harness, folder)
    change_skill(harness, body="Ours.", files=stored(harness).files | {"run.sh": {"text": "ours"}})
    (folder / "skill.md").write_text("---\ndescription: Newer\n---\nTheirs.")
    (folder / "Logo.PNG").unlink()
    (folder / "new.txt").write_text("new")
    with pytest.raises(DryRun) as run:
        apply(harness, folder, dry_run=True)
    assert '  description: "Use when: asked" -> "Newer"' in run.value.lines and stored(harness).number == 2
    assert '  body: kept as "Ours.", because it was changed elsewhere' in apply(harness, folder)
    assert stored(harness)[1:5] == (3, "Newer", "Ours.", "")
    assert contents(harness) == {"new.txt": b"new", "ref/Notes.md": FILES["ref/Notes.md"], "run.sh": b"ours"}
    apply(harness, folder, force=True)
    assert (stored(harness).body, contents(harness)["run.sh"]) == ("Theirs.", FILES["run.sh"])
    harness.do(delete_skill, ADA, "release")
    assert "skill release: not created, because it was deleted elsewhere" in apply(harness, folder)
    assert harness.rows(Skill, deleted_at=None) == []


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda it: (it / "ref/out").symlink_to(it.parent), "ref/out is a link that leads out of the skill's folder"),
        (lambda it: (it / "key").symlink_to(".env"), "key is a link to a hidden file"),
        (lambda it: (it / "ref/up").symlink_to(".."), "ref/up is a link to a folder that holds it"),
        (lambda it: (it / "gone").symlink_to("nothing"), "or is a broken link"),
        (lambda it: os.mkfifo(it / "pipe"), "pipe is neither a file nor a folder"),
        (lambda it: os.truncate(it / "run.sh", 2**33), "run.sh is larger than 4 MiB"),
        (lambda it: (it / "skill.md").unlink(), "has no SKILL.md"),
        (lambda it: (it / "skill.md").write_text("Tag it."), "skill.md must begin with a line of ---"),
        (lambda it: it.rename(it.with_name("moved")), "there is no folder"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(folder, damage, cause):
    damage(folder)
    with pytest.raises(Invalid, match=rf"^skills\.release\.path: .*{cause}"):
        read_crew_file(CREW.encode(), folder.parent.parent)


def test_a_crew_file_that_is_not_on_disk_reads_no_folder(folder):
    with pytest.raises(Invalid, match="only `orchestra apply` reads folders"):
        read_crew_file(f'[skills.release]\npath = "{folder}"'.encode())
    with pytest.raises(Invalid, match=r"skills\.release\.pth: unknown field \(did you mean 'path'"):
        read_crew_file(b'[skills.release]\npth = "x"', folder)
