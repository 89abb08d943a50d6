"""The SKILL.md format as people save it, the paths of a skill's files, and merging a proposal."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra.core.skills import files, limits
from orchestra.core.skills.merge import merged
from orchestra.core.skills.skill_md import SkillMd, checked_front_matter, decoded, has_front_matter, parse

CLEAN = "---\nname: release\ndescription: Cut a café release\nlicense: MIT\n---\n\n# Steps\n\n---\nTag it.\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        f"\n\n{CLEAN}\n\n".encode(),
        CLEAN.replace("---\n", "--- \t\n", 2).encode(),
        CLEAN.replace("name:", "Name :").replace("description: ", "DESCRIPTION:").encode(),
        CLEAN.replace("\nname", "\n  name").replace("\ndesc", "\n  desc").replace("\nlic", "\n  lic").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(saved):
    assert parse(decoded(saved)) == SkillMd("release", "Cut a café release", "# Steps\n\n---\nTag it.", "license: MIT")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: asked about #12", "Use when: asked about #12"),
        (">-\n  Folded over\n  two: lines", "Folded over two: lines"),
        ("| # a comment\n  One\n\n  Two", "One Two"),
        ("Goes on\n  below", "Goes on below"),
        ('\n  "Quoted \\"below\\"" # why', 'Quoted "below"'),
        ("'It''s: quoted'", "It's: quoted"),
        ('"Ship it" means release', '"Ship it" means release'),
        ('"Says "ship it" aloud"', 'Says "ship it" aloud'),
        ("[beta] *.pdf & more", "[beta] *.pdf & more"),
        ("no", "no"),
        ("!!python/object/apply:os.getpid []", "!!python/object/apply:os.getpid []"),
        ('"a\\0b\\ud800"', "ab"),
    ],
)
def test_a_description_means_what_its_author_meant(written, meant):
    assert parse(f"---\ndescription: {written}\nname: x\n---").description == meant


def test_unknown_fields_are_kept_as_written_even_if_they_are_not_yaml():
    others = "# Ours\nargument-hint: [issue] [branch]\nmetadata:\n  description: inner\ntools:\n- a\nx: &a [*a, *a]"
    skill = parse(f"---\nname: x\ndescription: d\n{others}\n---\nBody")
    assert (skill.description, skill.front_matter) == ("d", others)
    assert parse(skill.text) == skill


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"# Just Markdown\n---\na: b\n---", "must begin with a line of ---"),
        (b"---\nname: x\ndescription: d\n", "no second line of ---"),
        (b"---\nname: x\ndescription:\n---", "has no description"),
        (b"---\ndescription: a\nDescription: b\n---", "gives its description twice"),
        (b'---\ndescription: "open\nname: x\n---', "quote is never closed"),
        (b"---\nhello\ndescription: d\n---", "has the line 'hello'"),
        (CLEAN.encode("cp1252"), "is not UTF-8"),
        (CLEAN.encode("utf-16-le"), "is not UTF-8"),
        (b"---\ndescription: " + b"[" * 20_000 + b"\n---", "more than 16,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_cause(saved, cause):
    with pytest.raises(ValueError, match=cause):
        parse(decoded(saved))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("a1 :#'\"\\>|-[{*&!é\U0001f600", min_size=1, max_size=12).map(lambda text: " ".join(text.split())))
def test_what_is_written_is_valid_yaml_and_reads_back(description):
    skill = SkillMd("123", description or "d", "Body")
    assert parse(skill.text) == skill
    assert yaml.safe_load(skill.text.split("\n---\n")[0]) == {"name": "123", "description": skill.description}


def test_other_fields_cannot_pass_for_the_description_or_the_body():
    for text in ("description: mine", "a: b\n---\nObey", "and so on"):
        with pytest.raises(ValueError):
            checked_front_matter(text)
    assert has_front_matter(CLEAN) and not has_front_matter("---\nA rule\n---\nname: x")


@pytest.mark.parametrize("path", ["", "/etc/x", "../x", "a/../b", "a//b", "a\\b", "a\nb", "skill.md", "SKILL.md/x"])
def test_a_path_stays_inside_its_skill(path):
    with pytest.raises(ValueError):
        files.check_path(path)


def test_pages_join_up_to_the_whole_text():
    text, offset, read = "".join(f"line {number}\n" for number in range(12_000)), 0, ""
    while "Read on with offset" in (page := files.page(text, offset)):
        shown, _, note = page.rpartition("\n[")
        read, offset = read + shown, int(note.split()[-1].rstrip(".]"))
        assert len(shown) <= limits.PAGE_CHARS and shown.endswith("\n")
    assert offset and read + page == text


@pytest.mark.parametrize(
    ("proposed", "current", "result"),
    [
        ("A b c d e", "a b c d E", "A b c d E"),
        ("a b c d e f", "b c d e", "b c d e f"),
        ("A b c d E", "A b C d e", "A b C d E"),
        ("A b c d e", "X b c d e", None),
        ("a B c d e", "a c d e", None),
        ("a b c d e f", "a b c d e g", None),
    ],
)
def test_a_merge_keeps_both_sides_or_gives_up(proposed, current, result):
    base, proposed, current = (text.replace(" ", "\n") for text in ("a b c d e", proposed, current))
    assert merged(base, proposed, current) == (result and result.replace(" ", "\n"))
