"""Decides when turns that no human asked for are held."""


def must_hold_unattended(started: int, allowance: int, *, others_are_held: bool) -> bool:
    """Returns whether an unattended turn must wait, given how many have started in the last 24 hours.

    Once a channel holds one it holds all that follow, until a human continues them. So neither the passing of time nor
    a higher allowance restarts work that nobody has looked at, and newer work does not overtake older.
    """
    return others_are_held or started >= allowance
