"""The states that histories are meant to reach. One that none reached is printed with a nought."""

from simulation.chance import FAULTS

UPSETS = {
    "the server is killed": 3,
    "the server freezes": 1,
    "a node loses the database": 3,
    "a host is killed": 3,
    "a host freezes": 2,
    "a host shuts down": 1,
    "half an hour passes": 2,
}
WAIT_ENDINGS = {
    "agent.turn_interrupted": "a turn is stopped as it waits for a place",
    "agent.turn_requeued": "a turn is replayed as it waits for a place",
    "budget.held": "a budget holds a turn that waited for a place",
}
_BY_KIND = {
    "agent.awaiting_place": "a turn waits for a place",
    "agent.admitted": "a turn gets its place",
    "agent.awaiting_host": "a turn waits for a host",
    "agent.turn_requeued": "a turn is replayed",
    "agent.fell_back": "a turn passes to a fallback",
    "agent.turn_retried": "a failed turn is retried",
    "agent.turn_interrupted": "a running turn is stopped",
    "message.redacted": "a message is redacted",
    "chain.held": "a chain is held",
    "chain.continued": "a chain is continued",
    "unattended.held": "unattended work is held",
    "unattended.continued": "unattended work is continued",
    "budget.held": "a budget holds a turn",
    "channel.closed": "a channel is closed",
    "thread.opened": "a thread is opened",
}
_OUTCOMES = {
    "agent.turn_complete": ("a turn is", "outcome", ("completed", "passed", "failed", "aborted")),
    "dispatch.ended": ("a dispatch is", "state", ("completed", "failed", "stopped")),
    "job.ended": ("a job is", "state", ("exited", "killed", "stopped", "lost")),
    "approval.ended": ("an approval is", "state", ("accepted", "declined", "withdrawn")),
    "question.ended": ("a question is", "state", ("accepted",)),
}
_BY_ACTION = {
    "give_up_on_stop": "a stop is never acknowledged",
    "give_up_on_jobs": "a dispatch runs out of time",
    "retry_outage": "an outage's turns are retried",
    "retire_idle": "an idle generation is retired",
    "restart_agent": "an agent is restarted",
    "take_news": "a pull request has news",
    "take_issue": "an issue opens a thread",
    "report_batch": "a monitor's lines are delivered",
}
STATES = (
    "there are two nodes",
    *FAULTS,
    *UPSETS,
    *_BY_KIND.values(),
    *(f"{subject} {value}" for subject, _, values in _OUTCOMES.values() for value in values),
    *_BY_ACTION.values(),
    *WAIT_ENDINGS.values(),
    "an idle coding agent is ended",
    "a request waits out another's rate limit",
    "a host is given up for silent",
    "a message is sent again",
    "a budget holds a turn midway",
    "an input joins held unattended work",
    "a human is answered while unattended work is held",
    "a turn is resumed",
    "a turn is shared",
    "a model is corrected",
    "an agent searches the web",
    "a reply comes before a last call",
    "a redaction cancels a turn",
    "a turn is steered",
    "an @you reaches someone who is owed from an earlier turn",
    "an agent is told of an edit",
    "an agent reads only the edited text",
    "a turn with files is stopped or fails",
    "a replay posts a file",
    "a file is passed on",
    "the Secretary stops a dispatch",
    "an agent reads another's progress",
    "the mode changes",
    "the roster changes",
    "news reaches a turn midway",
    "a job's result is claimed",
    "a job reports after its end",
    "a reply comes after its stop",
    "a retired generation reports",
    "a member is let backstage",
    "an agent works in two threads at once",
    "a channel's stop ends a thread's work",
    "a message reopens a thread",
)


def states_of(event, commit, record):
    if event.kind in _BY_KIND:
        yield _BY_KIND[event.kind]
    if commit.action in _BY_ACTION:
        yield _BY_ACTION[commit.action]
    if event.kind in _OUTCOMES:
        subject, field, _ = _OUTCOMES[event.kind]
        yield f"{subject} {getattr(event, field)}"
    match event.kind:
        case "agent.woken" if event.turn_id in record.turns:
            yield "a turn is shared"
        case "budget.held" if event.attempt:
            yield "a budget holds a turn midway"
        case "agent.informed" if event.input == "human":
            yield "a turn is steered"
        case "runner.retired" if "silent" in event.reason:
            yield "a host is given up for silent"
        case "channel.reopened" if commit.action == "post_message":
            yield "a message reopens a thread"
        case "channel.updated" if "mode" in event.changed:
            yield "the mode changes"
        case "channel.updated" if "agents" in event.changed:
            yield "the roster changes"
