"""A crew file that meets changes which were made elsewhere; dry runs, variables and exports."""

import tomllib
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra.actions import automation
from orchestra.actions.agents.deletion import delete_agent
from orchestra.actions.agents.secret_values import credentials_of
from orchestra.actions.crew_files import DryRun, apply_crew_file, plan_projects
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.people import admin_status
from orchestra.actions.projects import changed_spec, delete_project, save_project
from orchestra.actions.schedules import update_schedule
from orchestra.core.errors import Invalid
from orchestra.core.people.permissions import OPERATOR
from orchestra.queries.crew_files.current_settings import file_settings, installation_settings
from orchestra.queries.directory import channel_view
from orchestra.schemas.crew_file import read_crew_file
from orchestra.schemas.specs import AgentSpec
from orchestra.settings import Settings
from orchestra.store import engine as engines
from orchestra.store.tables import Agent, AppliedSettings, Channel, Project, Schedule, Table
from orchestra.store.vault import Vault
from orchestra.text.crew_files import FORCE_HINT, write_crew_file
from support.action_harness import ADA, CHANNEL, ActionHarness, update_agent
from support.released import KEY, connected_to, store_released

CREW = """\
[projects.app]
source = "https://git.example.com/app.git"
base = "main"
credential = "dummy-token"
env = { TOKEN = "dummy-project-variable" }

[agents.sam]
label = "Sam"
deny = ["rm *"]
runner = { kind = "model", model = "openai:m", api_key = "dummy-key" }
mcp_servers.wiki = { url = "https://wiki.example.com/mcp", headers = { Authorization = "dummy-header" } }

[agents.kim]
runner = { kind = "acp", preset = "claude", env = { A = "dummy-variable" } }

[channels.room]
agents = ["sam", "kim"]
members = ["bob"]
goal = "Ship."

[channels.room.schedules.daily]
cron = "@daily"
prompt = "Report."
"""
UNCHANGED = [f"{each}: unchanged" for each in ("project app", "agent sam", "agent kim", "channel room")] + [
    "schedule room/daily: unchanged"
]


def apply(harness, text=CREW, *, force=False, dry_run=False):
    crew = read_crew_file(text.encode())
    plans = harness.actions.database.read_now(plan_projects, harness.actions.vault, crew, force=force)
    try:
        return harness.do(apply_crew_file, crew, plans, force=force, dry_run=dry_run)
    except DryRun as run:
        return run.lines


def details(lines):
    return [line.strip() for line in lines if line.startswith(" ")]


def state(harness):
    return harness.actions.database.read_now(installation_settings, harness.actions.vault)


def every_row(harness):
    with harness.actions.database.engine.connect() as connection:
        return {table.name: connection.execute(table.select()).all() for table in Table.metadata.sorted_tables}


def runner_of(harness, handle="sam"):
    return credentials_of(harness.rows(Agent, handle=handle)[0], harness.actions.vault)["runner"]


def change_agent(harness, handle="sam", **changes):
    harness.do(update_agent, ADA, handle, changes)


def change_project(harness, **changes):
    [old] = harness.rows(Project)
    harness.do(save_project, ADA, changed_spec(harness.actions.vault, old, changes), old)


def model(**fields):
    return {"kind": "model", "model": "openai:m"} | fields


CHANGES = {
    'members: kept without "bob"': lambda harness: harness.change(members=[]),
    'members: kept with "eve"': lambda harness: harness.change(members=["bob", "eve"]),
    'agents: kept as ["kim", "sam"]': lambda harness: harness.change(agents=["kim", "sam"]),
    'goal: kept as ""': lambda harness: harness.change(goal=""),
    'deny: kept with "curl *"': lambda harness: change_agent(harness, deny=["rm *", "curl *"]),
    "runner.api_key: kept": lambda harness: change_agent(harness, runner=model(api_key="dummy-newer")),
    "runner.api_key: kept unset": lambda harness: change_agent(harness, runner=model(api_key=None)),
    "runner: kept": lambda harness: change_agent(harness, runner=model(model="xai:m", api_key="dummy-newer")),
    "mcp_servers.wiki: kept unset": lambda harness: change_agent(harness, mcp_servers={}),
    "runner.env.A: kept": lambda harness: change_agent(
        harness, "kim", runner={"kind": "acp", "preset": "claude", "env": {"A": "dummy-newer"}}
    ),
    "credential: kept unset": lambda harness: change_project(harness, credential=None),
    "env.NEW: kept": lambda harness: change_project(harness, env={"TOKEN": None, "NEW": "dummy-newer"}),
    'cron: kept as "0 0 * * 0"': lambda harness: harness.do(
        update_schedule, ADA, CHANNEL, "daily", {"cron": "@weekly"}
    ),
}


@pytest.mark.parametrize("named", CHANGES)
def test_what_was_changed_elsewhere_is_named_and_kept_until_the_file_is_forced(harness, named):
    apply(harness)
    as_in_the_file = state(harness)
    CHANGES[named](harness)
    changed = state(harness)
    for _ in range(2):
        lines = apply(harness)
        assert (details(lines), lines[-1]) == ([f"{named}, because it was changed elsewhere"], FORCE_HINT)
        assert state(harness) == changed
    assert details(apply(harness, force=True)) == []
    assert (state(harness), apply(harness)) == (as_in_the_file, UNCHANGED)


def test_a_list_takes_the_files_additions_and_keeps_the_pages_removals(harness):
    apply(harness)
    harness.change(members=[])
    for _ in range(2):
        apply(harness, CREW.replace('["bob"]', '["bob", "eve"]'))
        assert harness.read(channel_view).members == ["ada", "eve"]


def test_a_list_that_the_file_drops_loses_only_the_files_items(harness):
    apply(harness)
    change_agent(harness, deny=["rm *", "curl *"])
    without = CREW.replace('deny = ["rm *"]', "")
    assert "the file no longer sets it" in details(apply(harness, without))[0]
    assert (harness.rows(Agent, handle="sam")[0].deny, apply(harness, without)) == (["curl *"], UNCHANGED)


def test_where_both_changed_a_field_it_is_kept_and_the_rest_of_the_file_applies(harness):
    apply(harness)
    change_agent(harness, label="From the page", runner=model(api_key="dummy-newer"))
    apply(harness, CREW.replace('"Sam"', '"From the file"').replace("openai:m", "openai:better"))
    assert harness.rows(Agent, handle="sam")[0].label == "From the page"
    assert runner_of(harness) == model(model="openai:better", api_key="dummy-newer")


def test_a_file_that_has_caught_up_owns_the_field_again(harness):
    apply(harness)
    harness.change(goal="Wait.")
    assert apply(harness, CREW.replace("Ship.", "Wait.")) == UNCHANGED
    apply(harness, CREW.replace("Ship.", "Go."))
    assert harness.read(channel_view).goal == "Go."


def test_a_secret_never_goes_to_an_address_that_the_other_side_chose(harness):
    apply(harness)
    change_agent(harness, runner=model(api_key="dummy-newer"))
    change_project(harness, source="https://other.example.com/app.git", credential="dummy-token")
    before = state(harness)
    moved = CREW.replace('"openai:m"', '"openai:m", base_url = "https://other.example.com/v1"')
    apply(harness, moved.replace("dummy-token", "dummy-rotated"))
    assert state(harness) == before


def test_the_order_of_members_the_owner_and_someone_disabled_are_no_difference(harness):
    text = CREW.replace('["bob"]', '["eve", "ada", "bob"]')
    apply(harness, text)
    harness.do(admin_status.disable, ADA, "eve", None)
    assert apply(harness, text) == UNCHANGED
    harness.do(admin_status.enable, ADA, "eve")
    assert (apply(harness, text), harness.read(channel_view).members) == (UNCHANGED, ["ada", "bob", "eve"])


def test_someone_who_was_removed_and_then_disabled_does_not_return_with_the_files_next_addition(harness):
    apply(harness)
    harness.change(members=[])
    harness.do(admin_status.disable, ADA, "bob", None)
    apply(harness, CREW.replace('["bob"]', '["bob", "eve"]'))
    harness.do(admin_status.enable, ADA, "bob")
    assert harness.read(channel_view).members == ["ada", "eve"]


def test_a_refusal_names_the_kept_values_that_may_have_caused_it(harness):
    apply(harness)
    harness.change(agents=["sam"])
    led = CREW.replace('goal = "Ship."', 'lead = "kim"')
    with pytest.raises(Invalid, match=r'(?s)@kim is not one of.*channel room: agents: kept without "kim".*--force'):
        apply(harness, led)
    apply(harness, led, force=True)
    assert harness.read(channel_view).lead == "kim"


def test_a_first_file_takes_over_all_but_what_people_changed_since_it_was_created(harness):
    harness.open("sam", goal="Old.")
    harness.change(members=[])
    lines = apply(harness, '[channels.room]\nagents = ["sam"]\nmembers = ["bob"]\ngoal = "New."')
    assert details(lines) == ['members: kept without "bob", because it may have been changed elsewhere']
    assert (harness.read(channel_view).goal, harness.read(channel_view).members) == ("New.", ["ada"])


DELETIONS = {
    "project app": (delete_project, ADA, "app"),
    "agent kim": (delete_agent, ADA, "kim"),
    "channel room": (delete_channel, ADA, CHANNEL),
    "schedule room/daily": (automation.remove, ADA, CHANNEL, Schedule, "daily"),
}


@pytest.mark.parametrize("what", DELETIONS)
def test_what_was_deleted_elsewhere_comes_back_only_by_force(harness, what):
    apply(harness)
    whole = state(harness)
    harness.do(*DELETIONS[what])
    left = state(harness)
    assert f"{what}: not created, because it was deleted elsewhere" in apply(harness)
    assert state(harness) == left
    assert f"{what}: created" in apply(harness, force=True)
    assert state(harness) == whole


def test_a_file_does_not_take_over_another_agent_that_has_the_handle_now(harness):
    apply(harness)
    harness.do(delete_agent, ADA, "kim")
    harness.agent("kim")
    before = state(harness)
    apply(harness)
    assert state(harness) == before


def test_a_schedule_that_someone_rewrote_is_not_deleted_with_its_table(harness):
    apply(harness)
    harness.do(update_schedule, ADA, CHANNEL, "daily", {"prompt": "Mine now."})
    without = CREW.partition("[channels.room.schedules")[0]
    assert "schedule room/daily: not deleted, because it was changed elsewhere (prompt)" in apply(harness, without)
    assert "schedule room/daily: deleted" in apply(harness, without, force=True)
    assert "schedule room/daily: created" in apply(harness)


def test_under_a_new_secret_key_a_file_enters_its_secrets_again_and_undoes_nothing(harness):
    apply(harness)
    harness.change(members=[], goal="Wait.")
    object.__setattr__(harness.actions, "vault", Vault("another secret"))
    apply(harness)
    assert runner_of(harness)["api_key"] == "dummy-key"
    assert (harness.read(channel_view).members, harness.read(channel_view).goal) == (["ada"], "Wait.")


def test_no_secret_and_no_prose_is_recorded(harness):
    apply(harness)
    assert "dummy-" not in repr(every_row(harness))
    assert "Ship." not in repr(harness.rows(AppliedSettings))


def test_a_dry_run_prints_each_field_and_no_secret_and_changes_nothing(harness):
    before = every_row(harness)
    lines = apply(harness, dry_run=True)
    assert {"runner.api_key: (unset) -> (a secret)", 'goal: "" -> "Ship."'} < set(details(lines))
    assert (every_row(harness), "dummy-" in str(lines)) == (before, False)
    apply(harness)
    before = every_row(harness)
    edited = CREW.replace("dummy-key", "dummy-newer").replace('"bob"', '"eve"').replace("Ship.", "Go\\u001b[2J")
    assert details(apply(harness, edited, dry_run=True)) == [
        "runner.api_key: (a secret) -> (another secret)",
        'members: adds "eve" and removes "bob"',
        'goal: "Ship." -> "Go\\u001b[2J"',
    ]
    assert every_row(harness) == before
    with pytest.raises(Invalid, match="there is no human 'bbo'"):
        apply(harness, CREW.replace('"bob"', '"bbo"'), dry_run=True)


def test_variables_fill_keys_credentials_env_and_headers_and_nothing_else():
    text = CREW.replace('"dummy-', '"${A}$${B} $C-').replace("Ship.", "${A}")
    crew = read_crew_file(text.encode(), variables={"A": "${A}\\1"})
    [sam, kim], [project] = crew.agents, crew.projects
    secrets = [sam.runner.api_key, project.credential, project.env["TOKEN"], kim.runner.env["A"]]
    secrets.append(sam.mcp_servers["wiki"].headers["Authorization"])
    assert {secret.partition("-")[0] for secret in secrets} == {"${A}\\1${B} $C"}
    assert crew.channels[0].goal == "${A}"


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("${ABSENT}", "the variable ABSENT is not set"),
        ("${BLANK}", "the variable BLANK is empty"),
        ("${A:-dummy-fallback}", "write a variable as"),
        ("dummy-${A", "write a variable as"),
    ],
)
def test_a_variable_that_cannot_be_filled_is_named_with_its_place(written, cause):
    with pytest.raises(Invalid, match=rf"^agents\.sam\.runner\.api_key: {cause}") as refused:
        read_crew_file(CREW.replace("dummy-key", written).encode(), variables={"A": "a", "BLANK": ""})
    assert "dummy" not in str(refused.value)


def test_an_export_holds_no_secret_and_applies_back_as_unchanged(harness):
    apply(harness)
    harness.agent("gone")
    harness.do(delete_agent, ADA, "gone")
    harness.change(members=["eve"], budget_usd=2.5, max_chain_turns=7, projects=["app"])
    before, exported = state(harness), write_crew_file(state(harness))
    assert "dummy-" not in exported
    for force in (False, True):
        assert (sorted(apply(harness, exported, force=force)), state(harness)) == (sorted(UNCHANGED), before)
    with pytest.raises(Invalid, match=r"agents\.sam\.runner\.api_key: the program or address has changed"):
        apply(harness, exported.replace("openai:m", "xai:m"))


CONTAINED = (
    CREW.replace('label = "Sam"', 'label = "Sam"\nnetwork = ["PyPI.org", "db:5432"]\nlimits = { memory_mb = 512 }')
    .replace("{ url =", '{ tools = ["search", "Get.Page"], url =')
    .replace("[agents.kim]", "[agents.kim]\nnetwork = []")
    .replace('goal = "Ship."', 'goal = "Ship."\nmax_unattended_turns = 7')
)


def containment(harness):
    sam, kim, [room] = *harness.rows(Agent, handle="sam"), *harness.rows(Agent, handle="kim"), harness.rows(Channel)
    return sam.network, sam.limits, sam.mcp_servers["wiki"].get("tools"), kim.network, room.max_unattended_turns


def test_a_file_sets_and_releases_the_containment_settings_as_its_dry_run_says(harness):
    apply(harness)
    defaults = containment(harness)
    assert details(apply(harness, CONTAINED, dry_run=True)) == [
        'mcp_servers.wiki.tools: (unset) -> ["search", "Get.Page"]',
        'network: adds "pypi.org", "db:5432" and removes "public"',
        "limits.memory_mb: (unset) -> 512",
        'network: removes "public"',
        "max_unattended_turns: 100 -> 7",
    ]
    assert containment(harness) == defaults == (["public"], {}, None, ["public"], 100)
    apply(harness, CONTAINED)
    assert containment(harness) == (["pypi.org", "db:5432"], {"memory_mb": 512}, ["search", "Get.Page"], [], 7)
    assert apply(harness, CONTAINED) == UNCHANGED
    apply(harness)
    assert containment(harness) == defaults


def test_an_export_has_the_containment_settings_and_applies_back_as_unchanged(harness):
    apply(harness, CONTAINED)
    exported = write_crew_file(state(harness))
    agents, channels = (tomllib.loads(exported)[section] for section in ("agents", "channels"))
    assert (agents["sam"]["network"], agents["sam"]["limits"]) == (["pypi.org", "db:5432"], {"memory_mb": 512})
    assert agents["sam"]["mcp_servers"]["wiki"]["tools"] == ["search", "Get.Page"]
    assert (agents["kim"]["network"], "limits" in agents["kim"]) == ([], False)
    assert channels["room"]["max_unattended_turns"] == 7
    assert sorted(apply(harness, exported, force=True)) == sorted(UNCHANGED)


def test_a_limit_that_was_set_elsewhere_is_kept_beside_the_files(harness):
    apply(harness, CONTAINED)
    change_agent(harness, limits={"memory_mb": 512, "processes": 64})
    apply(harness, CONTAINED.replace("512", "1024"))
    assert containment(harness)[1] == {"memory_mb": 1024, "processes": 64}


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        ("memory_mb", "memory", r"agents\.sam\.limits\.memory: unknown field.*memory_mb"),
        ('["search", "Get.Page"]', "[]", r"agents\.sam\.mcp_servers\.wiki\.tools: must have at least 1 item"),
        ("db:5432", "https://db", r"agents\.sam\.network\[1\]: .* is a URL"),
    ],
)
def test_a_wrong_containment_setting_is_named(right, wrong, error):
    with pytest.raises(Invalid, match=error):
        read_crew_file(CONTAINED.replace(right, wrong).encode())


def test_a_stored_secret_that_the_installation_lacks_is_named(harness):
    text = CREW.replace('"dummy-key"', "{ stored = true }").replace('"dummy-variable"', "{ Stored = true }")
    assert [line.partition(",")[0] for line in details(apply(harness, text))] == [
        "runner.api_key: not set",
        "runner.env.A: not set",
    ]


AWKWARD = st.lists(st.sampled_from([*"\"'\\\n\r\t\x1b\x7f\u2028\ufeffé预😀 #=[", '"""', "${A}", "\r\n"])).map("".join)


@settings(max_examples=60)
@given(AWKWARD)
def test_awkward_text_survives_an_export(text):
    replies = [text, {"tool": "t", "arguments": {"Key " + text: [text]}}]
    spec = AgentSpec(handle="sam", runner={"kind": "script", "replies": replies}, allow=[f"a{text}z"])
    fields = file_settings(AgentSpec(**dict(spec)))
    exported = write_crew_file({"agents": {"sam": fields}})
    assert read_crew_file(exported.encode()).agents[0].model_dump() == spec.model_dump()
    assert list(tomllib.loads(exported)) == ["agents"]


def as_an_earlier_release_left_it(harness):
    """It recorded the names of the fields that a file set, and none of their values."""

    def forget(ctx):
        for row in ctx.db.find(AppliedSettings):
            ctx.db.update(row, base={})
        sam = ctx.db.one(Agent, handle="sam")
        ctx.db.update(sam, applied=[*sam.applied, "handle", "runner.api_key"])

    harness.do(forget)


@pytest.mark.parametrize("named", CHANGES)
def test_after_an_upgrade_the_audit_log_tells_what_was_changed_elsewhere(harness, named):
    apply(harness)
    CHANGES[named](harness)
    as_an_earlier_release_left_it(harness)
    changed = state(harness)
    for _ in range(2):
        assert [line.partition(", because")[0] for line in details(apply(harness))] == [named]
        assert state(harness) == changed


def test_after_an_upgrade_an_edit_of_the_file_applies_where_nobody_changed_the_field(harness):
    apply(harness)
    change_agent(harness, label="From the page")
    as_an_earlier_release_left_it(harness)
    edited = CREW.replace('["bob"]', "[]").replace('goal = "Ship."', "").replace("dummy-key", "dummy-rotated")
    assert len(details(apply(harness, edited.replace("mcp_servers.wiki", "# mcp_servers.wiki")))) == 1
    [sam], channel = harness.rows(Agent, handle="sam"), harness.read(channel_view)
    assert (channel.members, channel.goal, sam.mcp_servers, sam.label) == (["ada"], "", {}, "From the page")
    assert runner_of(harness)["api_key"] == "dummy-rotated"


def test_after_an_upgrade_a_channel_stays_with_its_heir(harness):
    text = CREW.replace('goal = "Ship."', 'owner = "eve"')
    apply(harness, text)
    harness.do(admin_status.disable, OPERATOR, "eve", "bob")
    as_an_earlier_release_left_it(harness)
    assert details(apply(harness, text)) == ['owner: kept as "bob", because it may have been changed elsewhere']


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_file_undoes_nothing_in_a_released_database_whose_crew_is_older_than_its_audit_log(
    request, tmp_path, database
):
    url = request.getfixturevalue("postgres").new_database() if database == "postgresql" else None
    released = Settings(data=tmp_path, database_url=url, secret_key=KEY, preambles=tmp_path / "none")
    store_released(released, "0010")
    with connected_to(released) as engine, engine.begin() as connection:
        connection.exec_driver_sql("""UPDATE channels SET applied = '["agents", "goal", "members", "name"]'""")
        connection.exec_driver_sql("""UPDATE agents SET applied = '["handle", "runner", "runner.api_key"]'""")
        connection.exec_driver_sql("DELETE FROM audit")
        connection.exec_driver_sql(
            "INSERT INTO audit (at, actor, what, channel, detail) VALUES "
            "('2030-01-01', 'system', 'channel.created', 'gone', '{}'), "
            "('2030-01-01', 'ada', 'channel.deleted', 'gone', '{}')"
        )
    engines.open_data(tmp_path, url).dispose()
    harness = ActionHarness(released, is_peopled=True)
    with closing(harness.actions.database):
        before = state(harness)
        text = f"""
            [agents.sam]
            runner = {{ kind = "model", model = "{runner_of(harness)["model"]}", api_key = "dummy-older" }}
            [channels.room]
            agents = {before["channels"]["room"]["agents"]}
            members = []
            goal = "Older."
            [channels.gone]
            agents = ["sam"]
        """
        for _ in range(2):
            lines = apply(harness, text)
            assert {"runner.api_key", "members", "goal"} <= {line.partition(":")[0] for line in details(lines)}
            assert (state(harness), harness.rows(Channel, name="gone")) == (before, [])
        apply(harness, text, force=True)
        assert (runner_of(harness)["api_key"], harness.read(channel_view).goal) == ("dummy-older", "Older.")


def test_a_projects_checks_are_applied_exported_and_removed(harness):
    plain = '[projects.app]\nsource = "https://git.example.com/app.git"\nbase = "main"\n'
    checks = {"Unit tests": "make test ${SUITE}", "env": "make lint"}
    text = f'{plain}checks = {{ "Unit tests" = "make test ${{SUITE}}", env = "make lint" }}\n'

    def stored():
        return harness.actions.database.read_now(lambda db: db.one(Project, name="app").checks)

    apply(harness, text)
    assert stored() == checks and apply(harness, text) == ["project app: unchanged"]
    assert tomllib.loads(write_crew_file(state(harness)))["projects"]["app"]["checks"] == checks
    apply(harness, f'{plain}checks.env = "make all"')
    assert stored() == {"env": "make all"}
    apply(harness, plain)
    assert stored() == {}
