from orchestra.web.channel import patches
from orchestra.web.channel.patches import Patches, PatchLine, fingerprint, numbered
from orchestra.web.filters import announced, proposal
from support.samples.changes import request_to_publish


def test_lines_are_numbered_on_both_sides_and_end_only_at_a_line_feed():
    patch = "@@ -9,2 +19,2 @@ def f():\n same\n--- gone\n+@@ -1 +1 @@\u2028\r\n\\ No newline at end of file\n"
    assert list(numbered(patch)) == [
        PatchLine("hunk", "@@ -9,2 +19,2 @@ def f():"),
        PatchLine("same", "same", 9, 19),
        PatchLine("deleted", "-- gone", old=10),
        PatchLine("inserted", "@@ -1 +1 @@\u2028\r", new=20),
        PatchLine("remark", "No newline at end of file"),
    ]


def test_the_patches_that_were_sent_longest_ago_are_dropped_first(monkeypatch):
    monkeypatch.setattr(patches, "_KEPT_CHARS", 25_000)
    kept, texts = Patches(), {letter: letter * 10_000 for letter in "abc"}
    for letter in "abac":
        kept.keep("dev", "app", texts[letter])
    assert [letter for letter, text in texts.items() if kept.get("dev", "app", fingerprint(text))] == ["a", "c"]


def test_an_agents_description_cannot_pass_for_what_the_host_says():
    imitation = request_to_publish("Another title", subject="Something harmless")
    found = proposal(request_to_publish("Real", imitation))
    assert (found.title, found.body) == ("Real", imitation)
    assert "harmless" not in str(found.facts)


def test_only_the_announcement_of_a_push_gets_a_link():
    note = "@lead pushed 0123abcd to orchestra/dev of app. Pull request: "
    assert announced(note + "https://example.com/pull/1") == (note, "https://example.com/pull/1")
    assert announced(note + "javascript:alert(1)") is None
    assert announced(f"Setting up app failed: {note}https://example.com") is None
