"""Says in words what a question, an answer, an approval or a decision is, wherever it stands among messages."""

from orchestra.schemas.views import MessageView

_RULES = {
    "allow": "by the allow list",
    "auto": "automatically",
    "grant": "as allowed in this channel",
    "deny": "by the deny list",
    "nobody": "for lack of an approver",
}


def caption(item: MessageView) -> str:
    """What the item is and how its card ended, as in "approval, declined". Empty for a message."""
    if (card := item.card) is None:
        return ""
    if item.kind == "answer":
        return "answer"
    return f"{item.kind}, {card.state} {_RULES.get(card.basis or '', '')}".rstrip()


def details(item: MessageView) -> list[tuple[str, str]]:
    """What a card shows besides its text, each with a label."""
    if item.card and item.kind == "question":
        return [("Option", option) for option in item.card.options]
    return [("Tool", item.card.tool)] if item.card and item.kind == "approval" and item.card.tool else []


def for_agents(item: MessageView) -> str:
    """The item's text in an agent's transcript. It leaves out a request's state, since a file is only appended to."""
    seq, state = (item.card.seq, item.card.state) if item.card else (item.seq, "")
    heading = {
        "question": "Question to the humans",
        "approval": "Request for approval",
        "answer": f"Answer to the question at seq {seq}",
        "decision": f"The request for approval at seq {seq} was {state}",
    }[item.kind]
    return "\n".join(filter(None, [f"[{heading}]", item.text, *(f"{name}: {text}" for name, text in details(item))]))
