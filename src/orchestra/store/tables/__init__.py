"""The SQLModel tables. Importing this package registers all of them in `Table.metadata`, which Alembic reads."""

from orchestra.store.tables.approvals import Card, CardItem, Grant
from orchestra.store.tables.attachments import Attachment, AttachmentChunk
from orchestra.store.tables.audit import AuditEntry
from orchestra.store.tables.automation import Delivery, IncomingWebhook, OutgoingWebhook, Schedule, ThreadActivity
from orchestra.store.tables.columns import Table, table_of
from orchestra.store.tables.directory import (
    Agent,
    AppliedSettings,
    Channel,
    Handle,
    HomeRemoval,
    Host,
    Human,
    Identity,
    Installation,
    Membership,
    RosterEntry,
    Token,
)
from orchestra.store.tables.erasure import Erasure, MessageRead
from orchestra.store.tables.forges import LabelledIssue, PullRequestWatch
from orchestra.store.tables.inbox import Alert, Push, PushKey, Subscription
from orchestra.store.tables.jobs import Job
from orchestra.store.tables.mcp import McpSignIn
from orchestra.store.tables.messages import EventRow, Message, MessageVersion
from orchestra.store.tables.model_windows import ModelWindow
from orchestra.store.tables.network import HostVisit, OutsideSource
from orchestra.store.tables.notes import Memory, Todo
from orchestra.store.tables.projects import Checkout, MergeCursor, Project, Workspace
from orchestra.store.tables.providers import Provider, ProviderQueue
from orchestra.store.tables.reviews import Review, ReviewNote
from orchestra.store.tables.skills import Skill, SkillContent, SkillProposal, SkillVersion
from orchestra.store.tables.spending import MonthlyBudget, PriceLookup, Spending, ThreadSpending, UnattendedStart
from orchestra.store.tables.turns import Chain, Dispatch, Generation, HistoryEntry, HistorySummary, Input, ToolUse, Turn
