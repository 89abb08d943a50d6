"""The rules for where programs and the server may connect."""
