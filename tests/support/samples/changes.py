"""What a host says of a checkout, for tests that play the host."""

from orchestra.protocol.tool_calls import Publication

COMMIT = "a" * 40


def markup(where):
    """It would make an element if it were not kept as text, also from inside an attribute."""
    return f'"><img src=x id={where}>'


def file_change(path, *added, **fields):
    patch = "".join([f"@@ -0,0 +1,{len(added)} @@\n", *(f"+{line}\n" for line in added)])
    return {"path": path, "status": "added", "added": len(added), "removed": 0, "patch": patch} | fields


def branch(*committed, subject="Fix it", author="coder", **fields):
    commit = {"id": COMMIT, "author": author, "at": "2026-01-01T00:00:00Z", "subject": subject, "is_published": False}
    usual = {"folder": "app", "branch": "orchestra/dev", "commits": [commit], "uncommitted": []}
    return usual | {"committed": committed} | fields


def request_to_publish(title, body="", subject="Fix it"):
    return Publication(
        project="app",
        destination=f"Push {COMMIT}\nto orchestra/dev of /app.git",
        commits_heading="New commits (1):",
        commits=[f"aaaaaaaa coder: {subject}"],
        files_heading="Against main: No file",
        files=[],
        warnings=[],
        title=title,
        body=body,
    )
