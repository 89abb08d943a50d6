"""The rules for skills: the SKILL.md format, their files, and merging a proposed change."""
