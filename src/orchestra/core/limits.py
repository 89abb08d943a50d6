"""Defines Orchestra's documented limits. A request that exceeds one is refused with a message that names it."""

MESSAGE_CHARS = 100_000
MESSAGE_EDITS = 50
HEAD_BYTES = 64 * 1024
BODY_BYTES = 1024 * 1024
# A browser tab sends nothing on its WebSocket, so this can be small.
TAB_FRAME_BYTES = 4 * 1024
HOST_FRAME_BYTES = 16 * 1024 * 1024
# SQLite and PostgreSQL both accept this many values in one statement.
HOST_GENERATIONS = 16_000
CALL_ID_CHARS = 300
# The total that one server buffers for clients that are slow to read.
UNREAD_BYTES = 256 * 1024 * 1024
ATTACHMENT_BYTES = 25 * 1024 * 1024
ATTACHMENTS = 10
ATTACHMENT_NAME_CHARS = 255
# How many of a reply's links to files are followed.
FILE_LINKS = 50
UNSENT_ATTACHMENTS = 100
UNSENT_ATTACHMENT_S = 24 * 3600
ROSTER = 50
CHAIN_TURNS_DEFAULT = 30
CHAIN_TURNS = 100_000
UNATTENDED_TURNS_DEFAULT = 100
UNATTENDED_TURNS = 1_000_000
UNATTENDED_WINDOW_S = 24 * 3600
DISPATCH_RECIPIENTS = 20
DISPATCH_CHARS = 20_000
DISPATCH_ID_CHARS = 256
STATUS_CHARS = 80
FALLBACKS = 5
REQUESTS_PER_TURN = 100
COMMAND_CHARS = 30_000
SHELL_DEFAULT_S = 120
SHELL_S = 600
RESULT_CHARS = 100_000
QUESTION_CHARS = 5_000
OPTIONS = 10
ELICITED_OPTIONS = 50
OPTION_CHARS = 200
TODOS = 200
TODO_CHARS = 300
MEMORIES = 1_000
MEMORY_CHARS = 2_000
PAGE_DEFAULT = 100
PAGE = 500
REVIEW_NOTE_CHARS = 5_000
REVIEW_NOTES = 50
INSPECTED_CALLS = 1_000

RUNNER_LOSSES = 3
STOP_GRACE_S = 5.0
IDLE_GENERATION_S = 30 * 60.0
RETRY_S = 10 * 60.0
# How long a runner that has a fallback retries, and how long if its last turn had to fall back too.
FALLBACK_S = 60.0
FALLBACK_AGAIN_S = 10.0
PLAN_STEPS = 100

LIVE_JOBS = 8
JOB_S = 7 * 24 * 3600
# How long its host may be offline before a job counts as lost.
JOB_HOST_ABSENCE_S = 24 * 3600
JOB_TAIL_BYTES = 8 * 1024
JOB_READ_BYTES = 32 * 1024
JOB_WAIT_S = 10 * 60
INTERIM_S = 30 * 60.0
MONITOR_DEFAULT_S = 5 * 60
MONITOR_S = 30 * 60
MONITOR_LINE_CHARS = 500
MONITOR_BATCH_CHARS = 3_000
MONITOR_BATCH_S = 0.2
MONITOR_BURST = 10
MONITOR_REFILL_S = 2.0
MONITOR_FLOOD_S = 30.0

BUDGET_WARNING = 0.8
# The monthly budget that the page proposes. The one in tokens is for agents whose cost is unknown.
PROPOSED_USD = 50
PROPOSED_TOKENS = 50_000_000

# The limit per channel, counted separately for schedules, incoming webhooks and outgoing webhooks.
AUTOMATIONS = 20
SCHEDULE_PROMPT_CHARS = 20_000
QUIET_MINUTES = 30 * 24 * 60
CHECK_INS_IN_A_ROW = 3
SCHEDULE_FAILURES_IN_A_ROW = 3
WEBHOOK_BYTES = 5 * 1024 * 1024
# Longer text, and longer JSON, is posted shortened.
WEBHOOK_TEXT_CHARS = 64 * 1024
WEBHOOK_JSON_CHARS = 2_000
# JSON with more commas and opening brackets than this is not parsed, and is posted as text.
WEBHOOK_JSON_VALUES = 1_000_000
# The attached bodies that one webhook keeps.
WEBHOOK_KEPT_BYTES = 100 * 1024 * 1024
WEBHOOK_KEPT_BODIES = 2_000
WEBHOOK_CONDITIONS = 20
WEBHOOK_CONDITION_VALUES = 50
WEBHOOK_CONDITION_CHARS = 200
WEBHOOK_PROMPT_CHARS = 5_000
WEBHOOK_POSTS_PER_MINUTE = 30
# A small post that reaches no agent counts as this much of one. GitHub sends nothing twice by itself, so the green jobs
# of a large workflow must not get its red one refused.
UNMATCHED_POST_WEIGHT = 0.1
UNMATCHED_POST_BYTES = 64 * 1024
POSTS_PER_TURN = 100
# The posts of one webhook that may wait for an agent. Further ones are stored, and wake nobody.
WAITING_POSTS = 2_000
WEBHOOK_KEY_CHARS = 200
WAITING_DELIVERIES = 1_000
KEPT_DELIVERIES = 50
