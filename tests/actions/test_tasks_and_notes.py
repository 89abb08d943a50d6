import pytest

from orchestra.actions.channels import close
from orchestra.actions.channels.notes import add_memory, add_todo, update_memory, update_todo
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.core.errors import Conflict, Forbidden, Invalid, NotFound
from orchestra.orchestrator.link.orders import read_orders
from orchestra.queries.channels.notes import memories_after, todos_after
from orchestra.queries.channels.side_panel import side_panel_of
from orchestra.queries.directory import agent_view, channel_fields, channel_view
from orchestra.store.tables import Agent, Channel, Dispatch, Memory, Turn
from support.action_harness import ADA, BOB, HOST, update_agent

ALL = ["tasks.create", "tasks.close", "memory.read", "memory.write"]


@pytest.fixture
def open_channel(harness):
    harness.agent("a", permissions=ALL)
    return harness.open("a", "b", made="a", max_chain_turns=3)


@pytest.fixture
def secretary_channel(harness):
    harness.agent("a", permissions=ALL)
    harness.open("sam", "a", made="a", mode="secretary", secretary="sam").say("go")
    harness.call("sam", "dispatch", agents=["a"], instruction="Do it.")
    return harness


def task(harness):
    return harness.actions.database.read_now(lambda db: channel_fields(db, db.find(Channel)[-1]))


def test_a_task_opens_for_the_same_owner_once_and_wakes_its_first_agent(open_channel):
    open_channel.say("@a go", by=BOB)
    for _ in range(2):
        assert not open_channel.call("a", "task_create", name="Fix Login", prompt="Fix it, @a.", agents=["@B"]).is_error
    assert [task(open_channel)[name] for name in ("name", "owner", "members")] == ["fix-login", "ada", ["ada", "bob"]]
    assert open_channel.turns == ["a active", "b active"]
    assert "Fix it, @a." in open_channel.prompt("b")
    assert open_channel.call("a", "task_list").text == "#fix-login (open): Fix it, @a."


def test_a_deleted_task_leaves_the_side_panel_of_its_parent(open_channel):
    open_channel.say("@a go")
    open_channel.call("a", "task_create", name="side", prompt="Go.", agents="b")
    assert [each.name for each in open_channel.read(side_panel_of).tasks] == ["side"]
    open_channel.do(delete_channel, ADA, "side")
    assert open_channel.read(side_panel_of).tasks == []


def test_tasks_spend_their_creators_allowance_and_so_do_their_kickoffs(open_channel):
    open_channel.do(update_agent, ADA, "b", {"kickoff": "Hello."})
    open_channel.say("@a go")
    results = [
        open_channel.call("a", "task_create", name=f"t{number}", prompt="Go.", agents="b") for number in range(3)
    ]
    assert [result.is_error for result in results] == [False, False, True]
    assert len({turn.chain_id for turn in open_channel.rows(Turn)}) == 1


def test_a_task_is_no_way_to_an_agent_that_the_human_may_not_use(open_channel):
    open_channel.agent("private", users=["ada"])
    open_channel.say("@a go", by=BOB)
    assert open_channel.call("a", "task_create", name="t", prompt="Go.", agents=["private"]).is_error
    assert len(open_channel.rows(Channel)) == 1


def test_a_task_that_crew_open_is_not_for_those_who_may_not_read_backstage(secretary_channel):
    secretary_channel.call("a", "task_create", name="hidden", prompt="Go.")
    assert task(secretary_channel)["members"] == ["ada"]
    assert "hidden" not in str(secretary_channel.events(by=BOB))


def test_closing_completes_its_caller_and_aborts_all_others_in_one_commit(open_channel):
    open_channel.say("@all go")
    open_channel.say("@all more")
    answer = open_channel.submit("a", open_channel.ask_for("a", "task_close", status="Finished", reason="Shipped, @b."))
    assert not answer.go_on
    assert open_channel.turns == ["a completed", "b aborted", "a aborted", "b aborted"]
    assert (open_channel.replies(), open_channel.read(channel_view).status) == (["Shipped, @b."], "finished")
    with pytest.raises(Conflict):
        open_channel.say("more")


def test_crew_that_close_the_channel_complete_their_dispatch_and_wake_nobody(secretary_channel):
    secretary_channel.call("a", "task_close", status="canceled")
    assert (secretary_channel.turns, secretary_channel.rows(Dispatch)[0].state) == (
        ["sam aborted", "a completed"],
        "completed",
    )


def test_the_end_of_a_task_reaches_its_creators_next_turn(open_channel):
    open_channel.say("@a go")
    open_channel.call("a", "task_create", name="t", prompt="Go.", agents=["b"])
    open_channel.reply("a", "Opened.")
    open_channel.do(close.close_channel, ADA, "t", "finished", "All green.")
    assert open_channel.working == []
    open_channel.say("well?")
    assert "All green." in open_channel.prompt("a")


def test_only_the_owner_closes_and_reopens(open_channel):
    with pytest.raises(Forbidden):
        open_channel.do(close.close_channel, BOB, "room", "finished", "")
    open_channel.do(close.close_channel, ADA, "room", "canceled", "")
    open_channel.agent("eager", kickoff="Hello.")
    open_channel.change(agents=["a", "eager"])
    assert open_channel.turns == []
    open_channel.do(close.reopen_channel, ADA, "room")
    assert open_channel.say("again").woke == ["a"]


def test_humans_and_agents_keep_one_punch_list(open_channel):
    first = open_channel.do(add_todo, BOB, "room", "Write the notes").id
    open_channel.say("@b go")
    open_channel.call("b", "todo_add", text=" Tag\nit ")
    open_channel.call("b", "todo_update", id=first, done=True)
    assert open_channel.call("b", "todo_list").text == f"{first}. [x] Write the notes\n{first + 1}. [ ] Tag it"
    open_channel.call("b", "todo_remove", id=first)
    assert open_channel.call("b", "todo_remove", id=10**30).is_error
    assert [todo.text for todo in open_channel.read(todos_after, 0, 9, by=BOB).items] == ["Tag it"]


def test_what_crew_put_on_the_punch_list_stays_backstage(secretary_channel):
    shared = secretary_channel.do(add_todo, BOB, "room", "Ship").id
    secretary_channel.call("a", "todo_add", text="hidden")
    assert secretary_channel.call("a", "todo_update", id=shared, text="hidden").is_error
    assert "hidden" not in str(secretary_channel.events(by=BOB)) + str(
        secretary_channel.read(todos_after, 0, 9, by=BOB)
    )
    with pytest.raises(NotFound):
        secretary_channel.do(update_todo, BOB, "room", shared + 1, None, True)


def test_memory_is_kept_per_agent_and_owner(open_channel):
    open_channel.do(add_memory, BOB, "a", "Bob deploys on Fridays.")
    open_channel.do(add_memory, ADA, "b", "B deploys never.")
    open_channel.say("@a go")
    for text in ("Deploys need a ticket.", "Deploys need a ticket.", "Lunch is at noon."):
        open_channel.call("a", "memory_save", text=text)
    found = open_channel.call("a", "memory_search", query="DEPLOYS").text
    assert (found.count("Note "), "need a ticket" in found) == (1, True)
    bobs, _, adas, _ = open_channel.rows(Memory)
    assert open_channel.call("a", "memory_delete", id=bobs.id).is_error
    with pytest.raises(NotFound):
        open_channel.do(update_memory, BOB, adas.id, "Changed.")
    assert [each.id for each in open_channel.actions.database.read_now(memories_after, BOB, None, 0, 9).items] == [
        bobs.id
    ]


@pytest.mark.parametrize("tool", ["task_create", "task_close", "memory_search", "memory_save", "shell", "x__y"])
def test_a_tool_that_was_not_offered_is_refused_by_name(open_channel, tool):
    open_channel.say("@b go")
    assert "you have no tool" in open_channel.call("b", tool).text


def test_secrets_in_env_and_headers_reach_only_the_host_and_only_their_own_program(harness):
    runner = {"kind": "acp", "command": ["agent"], "env": {"KEY": "dummy-one"}}
    servers = {"docs": {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "dummy-two"}}}
    view = agent_view(harness.agent("a", runner=runner, mcp_servers=servers), ADA)
    assert "dummy" not in repr(harness.rows(Agent)) + view.model_dump_json()
    harness.open("a", made="a").say("go")
    for same in ({"runner": view.runner, "mcp_servers": view.mcp_servers}, {"runner": runner}):
        harness.do(update_agent, ADA, "a", same)
    [orders] = harness.actions.database.read_now(read_orders, harness.actions.vault, HOST, {}, None)
    start = orders.start_generation
    assert (start.number, start.runner.env) == (1, runner["env"])
    assert start.mcp_servers["docs"].headers == servers["docs"]["headers"]
    with pytest.raises(Invalid, match=r"runner\.env\.KEY: needs a value"):
        harness.do(update_agent, ADA, "a", {"runner": view.runner | {"command": ["other"]}})


def test_a_memory_is_found_by_a_question_in_any_script(open_channel):
    notes = {
        "数据库密码是什么？": "生产数据库的密码在保险库里。",
        "デプロイはいつですか": "金曜日にデプロイしない。",
        "비밀번호는": "비밀번호를 매달 바꾼다.",
        "รหัสผ่านอยู่ไหน": "เก็บรหัสผ่านในตู้",
        "«ПАРОЛЬ»?": "Пароль лежит в сейфе.",
        "reunion,zurich": "Réunion à Zürich.",
        "猫": "她的猫叫咪咪。",
    }
    open_channel.say("@a go")
    for text in notes.values():
        open_channel.call("a", "memory_save", text=text)
    for query, text in notes.items():
        found = open_channel.call("a", "memory_search", query=query).text
        assert (found.count("Note "), text in found) == (1, True), query
    assert open_channel.call("a", "memory_search", query="天气预报").text.startswith("No note matches")


def test_a_transcript_is_searched_in_any_letter_case_of_any_script(harness):
    harness.open("a").say("Le café (ÉTÉ) ouvre. 预算已批准")
    for query, is_found in (("CAFÉ (été)", True), ("预算", True), ("café .été", False)):
        assert ("ouvre" in harness.call("a", "read_transcript", query=query).text) == is_found
