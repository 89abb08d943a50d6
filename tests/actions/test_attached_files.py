"""The list of a channel's attached files."""

from orchestra.actions.channels import attachments
from orchestra.core.people.permissions import Caller
from orchestra.queries.channels.attached_files import attached_before
from orchestra.store.tables import Message
from support.action_harness import ADA, BOB
from support.erasure import upload


def test_a_backstage_messages_files_are_listed_only_for_those_who_read_backstage(harness):
    harness.open("sam", "a", mode="secretary", secretary="sam")
    front, backstage = (harness.do(attachments.begin_upload, ADA, harness.channel, name, "", 0, None) for name in "ab")
    harness.do(attachments.finish_upload, front)
    sent = harness.say("a file", attachments=[front.id])
    harness.call("sam", "dispatch", agents=["a"], instruction="Read it.")
    [instruction] = harness.rows(Message, lane="backstage")
    harness.do(lambda ctx: ctx.db.update(backstage, message_id=instruction.id, is_whole=True))
    harness.do(lambda ctx: ctx.db.update(instruction, attachments=[attachments.summary(backstage)]))

    def listed(caller, before=None):
        page = harness.read(attached_before, before, 1, by=caller)
        return [each.message.id for each in page.messages], page.older

    assert listed(ADA) == ([instruction.id], instruction.id)
    assert listed(ADA, instruction.id) == listed(Caller("bob", admin=False)) == ([sent.id], None)


def test_a_threads_list_has_the_files_of_its_first_message_and_no_other_of_its_channel(harness):
    harness.open("a").say("elsewhere", by=BOB, attachments=[upload(harness, "other.txt", b"x")])
    thread = harness.thread("look", by=BOB, attachments=[upload(harness, "first.txt", b"x")])
    listed = thread.read(attached_before, None, 10).messages
    assert [(each.message.attachments[0]["name"], each.channel) for each in listed] == [("first.txt", harness.channel)]
