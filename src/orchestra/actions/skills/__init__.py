"""Writes skills, and the proposals that agents make of them."""
