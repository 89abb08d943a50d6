"""Rules for approvals: which actions need one, and who may decide."""
