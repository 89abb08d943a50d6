"""Carries out what the database says: sends hosts their orders, and watches the clock. It decides nothing."""
