"""Reads what was spent, and how budgets stand."""
