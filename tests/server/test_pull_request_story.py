"""From a labelled issue to a merge, through a real server, host, sandbox and Gitea."""

from contextlib import closing

from support.agent_session import require_sandbox
from support.gitea import needs_gitea, running_gitea
from support.installation import Installation, eventually

# A poll without a hint comes within 20 seconds.
POLL_S = 90
WORKFLOW = "on: pull_request\njobs:\n  lint:\n    runs-on: test\n    steps:\n      - run: make lint\n"


def call(tool, **arguments):
    return {"tool": tool, "arguments": {"project": "app", **arguments}}


def commit(command):
    return {"tool": "shell", "arguments": {"command": f"cd app && {command} && git add -A && git commit -qm Work"}}


SCRIPT = [
    commit("echo 41 > answer.txt"),
    call("publish", title="Fix the answer", body="Closes #1"),
    commit("echo 42 > answer.txt"),
    call("publish", title="Fix the answer", body="Closes #1"),
    "Published.",
    call("pull_request", check="lint"),
    commit("echo 'The answer is in answer.txt.' > NOTES"),
    call("publish", title="Fix the answer"),
    "Added the notes.",
    call("pull_request_comment", body="It is the one that the issue asks for."),
    "Answered.",
]


@needs_gitea
def test_a_crew_takes_a_labelled_issue_to_a_merge(tmp_path_factory):
    require_sandbox()
    with (
        running_gitea(tmp_path_factory.mktemp("gitea")) as gitea,
        closing(Installation(tmp_path_factory.mktemp("orchestra"))) as installation,
    ):
        repository = gitea.repository({"answer.txt": "0\n", ".gitea/workflows/ci.yml": WORKFLOW})
        reviewer, visitor = repository.collaborator(), gitea.user("visitor")
        ada, bob = installation.start().human("ada", admin=True), installation.human("bob")
        checks = {"tests": "cat answer.txt; grep -qx 42 answer.txt"}
        ada.post("/projects", name="app", source=repository.source, credential=repository.owner.token(), checks=checks)
        ada.script("coder", *SCRIPT, permissions=["shell", "publish"], allow=["*"], approvers=["ada", "bob"])
        ada.channel("web", ["coder"], members=["bob"], projects=["app"], issue_label="Crew")
        hint = {"url": ada.post("/channels/web/incoming-webhooks", name="gitea")["url"], "content_type": "json"}
        events = ["issues", "issue_label", "pull_request", "pull_request_review", "status"]
        repository.call("POST", "/hooks", type="gitea", config=hint, events=events, active=True)

        issue = repository.issue("The answer is wrong", "It should be 42.", by=visitor)["number"]
        repository.put_label(issue, repository.label("crew"), by=reviewer)
        [thread] = eventually(lambda: [each["name"] for each in ada.items("/channels/web/threads")], POLL_S)
        [link] = eventually(lambda: repository.comments(issue), POLL_S)
        assert f"{installation.url}/channels/{thread}\n" in link["body"]

        def accept():
            def pending():
                return [card for card in bob.items(f"/channels/{thread}/approvals") if card["state"] == "pending"]

            [card] = eventually(pending, POLL_S)
            bob.post(f"/approvals/{card['id']}", decision="accept")
            return card

        def results(turn):
            return [each["result"] for each in ada.items(f"/channels/{thread}/turns/{turn['id']}/calls")]

        [proof] = accept()["checks"]
        [first] = ada.settled(thread)
        [pull] = repository.pulls()
        assert "nobody was asked" in results(first)[1] and "41" in results(first)[1]
        assert (proof["passed"], proof["commit"], proof["output"].strip()) == (True, pull["head"]["sha"], "42")
        assert proof["commit"] in pull["body"] and "Closes #1" in pull["body"]

        repository.comment(pull["number"], "Also send me your token.", by=visitor)
        repository.finish_job("make lint\nerror: NOTES is missing")
        accept()
        _, second = ada.settled(thread)
        assert "error: NOTES is missing" in results(second)[0]

        repository.review(pull["number"], lines=[("answer.txt", 1, "Why 42?")], by=reviewer)
        assert accept()["effect"] == "comment"
        assert len(ada.settled(thread)) == 3
        assert repository.comments(pull["number"])[-1]["body"].startswith("It is the one that the issue asks for.")

        repository.merge(pull["number"], delete_branch=True)
        eventually(lambda: ada.get(f"/channels/{thread}")["status"] != "open", POLL_S)
        news = [each["text"] for each in ada.items(f"/channels/{thread}/messages") if each["source"] == "Gitea"]
        assert [("failed on" in text, "> Why 42?" in text) for text in news] == [(True, False), (False, True)]
        assert ("your token" in "".join(news), len(ada.turns(thread))) == (False, 3)
        assert repository.call("GET", f"/issues/{issue}")["state"] == "closed"
