"""Carries out what the database says: sends hosts their orders, and watches deadlines. Only actions decide."""
