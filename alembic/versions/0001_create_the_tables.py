"""Create the tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "handles",
        sa.Column("handle", sa.String(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("handle", name="pk_handles"),
    )
    op.create_table(
        "hosts",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("boot_id", sa.String(), nullable=False),
        sa.Column("connected", sa.Boolean(), nullable=False),
        sa.Column("sandbox", sa.Text(), nullable=False),
        sa.Column("presets", sa.JSON(none_as_null=True), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_hosts"),
    )
    op.create_index("ix_hosts_name", "hosts", ["name"])
    op.create_table(
        "installation",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("outside_writes", BIG, nullable=False),
        sa.Column("url", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_installation"),
    )
    op.create_table(
        "tokens",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("expires_at", TIME, nullable=True),
        sa.PrimaryKeyConstraint("digest", name="pk_tokens"),
    )
    op.create_index("ix_tokens_subject", "tokens", ["subject"])
    op.create_table(
        "agents",
        sa.Column("handle", sa.String(), nullable=False),
        sa.Column("runner", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("mcp_servers", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("sealed_api_key", sa.String(), nullable=True),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("persona", sa.String(), nullable=False),
        sa.Column("kickoff", sa.String(), nullable=False),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("users", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("permissions", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("approvals", sa.String(), nullable=False),
        sa.Column("allow", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("deny", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("approvers", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("applied", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["handle"], ["handles.handle"], name="fk_agents_handle"),
        sa.PrimaryKeyConstraint("handle", name="pk_agents"),
    )
    op.create_table(
        "humans",
        sa.Column("handle", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("admin", sa.Boolean(), nullable=False),
        sa.Column("password_hash", sa.String(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["handle"], ["handles.handle"], name="fk_humans_handle"),
        sa.PrimaryKeyConstraint("handle", name="pk_humans"),
    )
    op.create_table(
        "channels",
        sa.Column("id", BIG, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("secretary", sa.String(), nullable=True),
        sa.Column("lead", sa.String(), nullable=True),
        sa.Column("mention_only", sa.Boolean(), nullable=False),
        sa.Column("max_chain_turns", sa.Integer(), nullable=False),
        sa.Column("backstage", sa.Text(), nullable=False),
        sa.Column("goal", sa.String(), nullable=False),
        sa.Column("context", sa.String(), nullable=False),
        sa.Column("parent_id", BIG, nullable=True),
        sa.Column("opened_by", sa.String(), nullable=True),
        sa.Column("applied", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("seq", BIG, nullable=False),
        sa.Column("front_seq", BIG, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["owner"], ["humans.handle"], name="fk_channels_owner"),
        sa.ForeignKeyConstraint(["parent_id"], ["channels.id"], name="fk_channels_parent_id"),
        sa.PrimaryKeyConstraint("id", name="pk_channels"),
        sa.UniqueConstraint("name", name="uq_channels_name"),
    )
    op.create_index("ix_channels_parent_id", "channels", ["parent_id"])
    op.create_table(
        "memories",
        sa.Column("id", BIG, nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_memories_agent"),
        sa.ForeignKeyConstraint(["owner"], ["humans.handle"], name="fk_memories_owner"),
        sa.PrimaryKeyConstraint("id", name="pk_memories"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_memories_owner_agent_id", "memories", ["owner", "agent", "id"])
    op.create_table(
        "chains",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("opener", sa.String(), nullable=False),
        sa.Column("spent", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_chains_channel_id"),
        sa.ForeignKeyConstraint(["opener"], ["humans.handle"], name="fk_chains_opener"),
        sa.PrimaryKeyConstraint("id", name="pk_chains"),
    )
    op.create_table(
        "dispatches",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("sent_in_turn", BIG, nullable=False),
        sa.Column("given_id", sa.String(), nullable=True),
        sa.Column("instruction", sa.String(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("ended_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_dispatches_agent"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_dispatches_channel_id"),
        sa.PrimaryKeyConstraint("id", name="pk_dispatches"),
    )
    op.create_index("ix_dispatches_channel_id_given_id", "dispatches", ["channel_id", "given_id"])
    op.create_index("ix_dispatches_channel_id_id", "dispatches", ["channel_id", "id"])
    op.create_index("ix_dispatches_sent_in_turn", "dispatches", ["sent_in_turn"])
    op.create_table(
        "events",
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("seq", BIG, nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("fields", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("backstage_fields", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_events_channel_id"),
        sa.PrimaryKeyConstraint("channel_id", "seq", name="pk_events"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "generations",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("boot_id", sa.String(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("preamble", sa.String(), nullable=False),
        sa.Column("session_key", sa.String(), nullable=False),
        sa.Column("last_report", BIG, nullable=False),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("used_at", TIME, nullable=False),
        sa.Column("retired_at", TIME, nullable=True),
        sa.Column("reason", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_generations_agent"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_generations_channel_id"),
        sa.ForeignKeyConstraint(["host"], ["hosts.key"], name="fk_generations_host"),
        sa.PrimaryKeyConstraint("id", name="pk_generations"),
        sa.UniqueConstraint("channel_id", "agent", "number", name="uq_generations_channel_id_agent_number"),
    )
    op.create_index(
        "one_live_generation",
        "generations",
        ["channel_id", "agent"],
        unique=True,
        sqlite_where=sa.text("retired_at IS NULL"),
        postgresql_where=sa.text("retired_at IS NULL"),
    )
    op.create_table(
        "grants",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("granted_by", sa.String(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_grants_agent"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_grants_channel_id"),
        sa.PrimaryKeyConstraint("id", name="pk_grants"),
        sa.UniqueConstraint("channel_id", "agent", "digest", name="uq_grants_channel_id_agent_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "memberships",
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("human", sa.String(), nullable=False),
        sa.Column("last_agent", sa.String(), nullable=True),
        sa.Column("read_seq", BIG, nullable=False),
        sa.Column("mentioned_seq", BIG, nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_memberships_channel_id"),
        sa.ForeignKeyConstraint(["human"], ["humans.handle"], name="fk_memberships_human"),
        sa.PrimaryKeyConstraint("channel_id", "human", name="pk_memberships"),
    )
    op.create_index("ix_memberships_human", "memberships", ["human"])
    op.create_table(
        "seats",
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=True),
        sa.Column("generations", sa.Integer(), nullable=False),
        sa.Column("heard_seq", BIG, nullable=False),
        sa.Column("responses", BIG, nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_seats_agent"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_seats_channel_id"),
        sa.PrimaryKeyConstraint("channel_id", "agent", name="pk_seats"),
    )
    op.create_index("ix_seats_agent", "seats", ["agent"])
    op.create_table(
        "todos",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("done", sa.Boolean(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_todos_channel_id"),
        sa.PrimaryKeyConstraint("id", name="pk_todos"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_todos_channel_id_id", "todos", ["channel_id", "id"])
    op.create_table(
        "turns",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column(
            "state",
            sa.Enum(
                "held",
                "queued",
                "active",
                "interrupted",
                "completed",
                "passed",
                "failed",
                "aborted",
                name="state",
                native_enum=False,
                length=16,
            ),
            nullable=False,
        ),
        sa.Column("chain_id", BIG, nullable=False),
        sa.Column("dispatch_id", BIG, nullable=True),
        sa.Column("humans", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("askers", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("human_woken", sa.Boolean(), nullable=False),
        sa.Column("awaits_host", sa.Boolean(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("generation_id", BIG, nullable=True),
        sa.Column("generation", sa.Integer(), nullable=True),
        sa.Column("prompt_id", BIG, nullable=True),
        sa.Column("requests", sa.Integer(), nullable=False),
        sa.Column("narration", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("plan", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("partial_text", sa.String(), nullable=False),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("usage", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("started_at", TIME, nullable=True),
        sa.Column("interrupted_at", TIME, nullable=True),
        sa.Column("ended_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_turns_agent"),
        sa.ForeignKeyConstraint(["chain_id"], ["chains.id"], name="fk_turns_chain_id"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_turns_channel_id"),
        sa.ForeignKeyConstraint(["dispatch_id"], ["dispatches.id"], name="fk_turns_dispatch_id"),
        sa.ForeignKeyConstraint(["generation_id"], ["generations.id"], name="fk_turns_generation_id"),
        sa.PrimaryKeyConstraint("id", name="pk_turns"),
    )
    op.create_index("ix_turns_channel_id_id", "turns", ["channel_id", "id"])
    op.create_index(
        "one_turn_in_flight",
        "turns",
        ["channel_id", "agent"],
        unique=True,
        sqlite_where=sa.text("state IN ('active', 'interrupted')"),
        postgresql_where=sa.text("state IN ('active', 'interrupted')"),
    )
    op.create_index(
        "unfinished_turns",
        "turns",
        ["ended_at", "channel_id"],
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_table(
        "cards",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("seq", BIG, nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("turn_id", BIG, nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("call_id", sa.String(), nullable=False),
        sa.Column("effect", sa.Text(), nullable=False),
        sa.Column("tool", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("options", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=True),
        sa.Column("decided_by", sa.String(), nullable=True),
        sa.Column("answer", sa.String(), nullable=False),
        sa.Column("spent", sa.Boolean(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
        sa.Column("ended_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_cards_agent"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_cards_channel_id"),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name="fk_cards_turn_id"),
        sa.PrimaryKeyConstraint("id", name="pk_cards"),
    )
    op.create_index("ix_cards_channel_id_kind_id", "cards", ["channel_id", "kind", "id"])
    op.create_index("ix_cards_turn_id", "cards", ["turn_id"])
    op.create_index(
        "pending_cards",
        "cards",
        ["ended_at", "channel_id"],
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_table(
        "history",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("turn_id", BIG, nullable=False),
        sa.Column("content", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_history_agent"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_history_channel_id"),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name="fk_history_turn_id"),
        sa.PrimaryKeyConstraint("id", name="pk_history"),
    )
    op.create_index("ix_history_channel_id_agent_id", "history", ["channel_id", "agent", "id"])
    op.create_table(
        "messages",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("seq", BIG, nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("author_kind", sa.Text(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("client_id", sa.String(), nullable=True),
        sa.Column("turn_id", BIG, nullable=True),
        sa.Column("routing", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_messages_channel_id"),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name="fk_messages_turn_id"),
        sa.PrimaryKeyConstraint("id", name="pk_messages"),
        sa.UniqueConstraint("channel_id", "lane", "seq", name="uq_messages_channel_id_lane_seq"),
    )
    op.create_index(
        "sent_once",
        "messages",
        ["channel_id", "author", "client_id"],
        unique=True,
        sqlite_where=sa.text("client_id IS NOT NULL"),
        postgresql_where=sa.text("client_id IS NOT NULL"),
    )
    op.create_table(
        "tool_uses",
        sa.Column("id", BIG, nullable=False),
        sa.Column("turn_id", BIG, nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("call_id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("arguments", sa.String(), nullable=False),
        sa.Column("in_history", sa.Boolean(), nullable=False),
        sa.Column("result", sa.String(), nullable=True),
        sa.Column("is_error", sa.Boolean(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("started_at", TIME, nullable=True),
        sa.Column("ended_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name="fk_tool_uses_turn_id"),
        sa.PrimaryKeyConstraint("id", name="pk_tool_uses"),
        sa.UniqueConstraint("turn_id", "attempt", "call_id", name="uq_tool_uses_turn_id_attempt_call_id"),
    )
    op.create_table(
        "inputs",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("turn_id", BIG, nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("sender", sa.String(), nullable=False),
        sa.Column("message_id", BIG, nullable=True),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("about", sa.String(), nullable=False),
        sa.Column("cause_turn_id", BIG, nullable=True),
        sa.Column("stopped", sa.Boolean(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_inputs_agent"),
        sa.ForeignKeyConstraint(["cause_turn_id"], ["turns.id"], name="fk_inputs_cause_turn_id"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_inputs_channel_id"),
        sa.ForeignKeyConstraint(["message_id"], ["messages.id"], name="fk_inputs_message_id"),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name="fk_inputs_turn_id"),
        sa.PrimaryKeyConstraint("id", name="pk_inputs"),
    )
    op.create_index("ix_inputs_cause_turn_id", "inputs", ["cause_turn_id"])
    op.create_index("ix_inputs_turn_id_channel_id_agent", "inputs", ["turn_id", "channel_id", "agent"])
    op.execute("INSERT INTO installation (id, outside_writes) VALUES (1, 0)")
