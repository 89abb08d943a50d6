"""Opens a thread for each issue that someone who may write has given a channel's label."""

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.forges.posts import agent_for, wake_with
from orchestra.actions.network import take_in_outside_text
from orchestra.actions.threads.opening import new_thread
from orchestra.core.projects.forges import FORGE_NAMES
from orchestra.core.projects.polling import BUSY_ISSUE_THREADS
from orchestra.protocol.forges import FoundIssue, IssuesQuery
from orchestra.queries.forge_watches import busy_issue_threads
from orchestra.store.tables import Channel, LabelledIssue, Project
from orchestra.text.forge_news import issue_instruction, issue_post, refused_issue_note


def take_issue(ctx: ActionContext, channel_id: int, project: str, asked: IssuesQuery, issue: FoundIssue) -> str:
    """Records an issue that a poll found, and returns a fault that people must mend, if there is one.

    Each putting on of the label counts once among all channels, and not at all while the issue's earlier thread is
    open. An issue that has to wait is not recorded, so a later poll finds it again.
    """
    with lock_channel(ctx, channel_id) as locked:
        channel, key = locked.channel, {"channel_id": channel_id, "project": project, "number": issue.number}
        if (channel.status, channel.issue_label) != ("open", asked.label) or project not in channel.projects:
            return ""
        if locked.db.one(Project, name=project).source != asked.remote.source:
            return ""
        old = locked.db.first(LabelledIssue, **key)
        if old and not old.updated_at and old.labelling != issue.labelling:
            # That was an issue of the project's earlier repository.
            locked.db.delete(LabelledIssue, **key)
            old = None
        values: dict[str, object] = {"updated_at": issue.updated_at, "labelling": issue.labelling}
        has_thread = old and old.thread_id and locked.db.one(Channel, id=old.thread_id).status == "open"
        if not (has_thread or (old and old.labelling == issue.labelling)):
            if not issue.is_allowed:
                locked.note(refused_issue_note(project, issue))
            elif _is_taken(locked, project, issue):
                locked.note(f"Issue #{issue.number} of {project} opens no thread here: another channel has taken it.")
            elif busy_issue_threads(locked.db, channel_id) >= BUSY_ISSUE_THREADS:
                return ""
            elif agent := agent_for(locked, channel.owner):
                forge = FORGE_NAMES[asked.remote.forge]
                values |= {"thread_id": _open_thread(locked, agent, project, issue, forge), "awaits_link": True}
            else:
                return f"Issue #{issue.number} waits, because there is no lead here that @{channel.owner} may use."
        if old:
            locked.db.update(old, **values)
        else:
            locked.db.insert(LabelledIssue, **key, **values)
    return ""


def record_link(ctx: ActionContext, linked: LabelledIssue) -> None:
    with lock_channel(ctx, linked.channel_id) as locked:
        key = {"channel_id": locked.id, "project": linked.project, "number": linked.number}
        if issue := locked.db.first(LabelledIssue, **key, thread_id=linked.thread_id):
            locked.db.update(issue, awaits_link=False)


def _is_taken(locked: LockedChannel, project: str, issue: FoundIssue) -> bool:
    """Needs no lock on the other channels, because a project's polls come one after another."""
    same = locked.db.find(LabelledIssue, project=project, number=issue.number, labelling=issue.labelling)
    return any(each.thread_id for each in same)


def _open_thread(locked: LockedChannel, agent: str, project: str, issue: FoundIssue, forge: str) -> int:
    root = locked.post("system", "system", issue_post(project, issue), source=forge, woke=[agent])
    take_in_outside_text(locked, "issue")
    with new_thread(locked, root, "system") as thread:
        wake_with(thread, agent, locked.channel.owner, root, "an issue for the crew", issue_instruction(issue))
        return thread.id
