"""Defines the limits of skills."""

DESCRIPTION_CHARS = 1_024
BODY_CHARS = 100_000
FRONT_MATTER_CHARS = 16_000
FILES = 500
PATH_CHARS = 250
# A file travels to a host in one frame, as base64.
FILE_BYTES = 4 * 1024 * 1024
SKILL_BYTES = 16 * 1024 * 1024
# The limit for an agent's list, a channel's list and a checkout, each.
SKILLS = 50
PAGE_CHARS = 40_000
REASON_CHARS = 2_000
# The proposals of one channel and its threads that may wait for an admin.
PENDING_PROPOSALS = 20
