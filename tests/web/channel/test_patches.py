from orchestra.web.channel import patches
from orchestra.web.channel.patches import Patches, PatchLine, fingerprint, numbered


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
