"""Defines which of a thread's messages are replies."""

from orchestra.store.tables import Message, table_of

_MESSAGE = table_of(Message).c
# What people, agents, webhooks and schedules wrote in the front lane. Orchestra's own notes are no replies.
IS_REPLY = (_MESSAGE.lane == "front") & ((_MESSAGE.author_kind != "system") | _MESSAGE.source.is_not(None))


def is_reply(message: Message) -> bool:
    return message.lane == "front" and (message.author_kind != "system" or message.source is not None)
