"""Reads skills, their versions, and the proposals that agents make of them."""
