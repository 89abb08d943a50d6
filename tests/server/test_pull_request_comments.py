"""An agent reads a failed job and answers its reviewer, through a real server and host."""

from contextlib import closing

from support.agent_session import require_sandbox
from support.installation import Installation
from support.project_host import FIX
from support.project_team import team_of

# The agent's host is never given this one, so only the server can recognise it.
OTHER_SECRET = "a-secret-of-another-project"


def call(tool, **arguments):
    return {"tool": tool, "arguments": {"project": "app", **arguments}}


def test_one_card_allows_a_channels_comments_and_no_secret_is_posted(tmp_path):
    require_sandbox()
    with closing(Installation(tmp_path)) as installation:
        ada = installation.start().human("ada", admin=True)
        with team_of(ada, tmp_path / "remotes") as team:
            team.register("app", on_github=True)
            team.register("other", env={"API_TOKEN": OTHER_SECRET})
            team.github.add_job("tests", "success", f"Logging in with {OTHER_SECRET}")
            question = team.github.add_comment("Why?", "eve", "pulls/comments", path="answer.txt", line=1)
            steps = [
                {"tool": "shell", "arguments": {"command": FIX}},
                call("publish", title="Fix"),
                call("pull_request", check="tests"),
                call("pull_request_comment", body="It was **off by one**.", reply_to=f"line-{question['id']}"),
                call("pull_request_comment", body=f"The key is {OTHER_SECRET}"),
                call("pull_request_comment", body="Ready."),
            ]
            ada.script("coder", *steps, "Done.", permissions=["shell", "publish"], allow=["*"])
            ada.channel("dev", ["coder"], projects=["app"])
            ada.say("dev", "go")
            team.accept("dev")
            card = team.card("dev")
            assert (card["effect"], len(team.github.lists["pulls/comments"])) == ("comment", 1)
            ada.post(f"/approvals/{card['id']}", decision="accept", remember=True)
            *_, log, answered, refused, commented = team.results("dev", ada.settled("dev")[0])

    assert "Logging in with [redacted]" in log and "no human's instruction" in log
    assert answered.startswith("Posted") and commented.startswith("Posted") and "holds a secret" in refused
    assert team.github.lists["pulls/comments"][-1]["in_reply_to_id"] == question["id"]
    assert [each["body"].split("\n")[0] for each in team.github.lists["issues/comments"]] == ["Ready."]
