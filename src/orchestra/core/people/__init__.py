"""Rules for people: permissions, passwords and sign-in."""
