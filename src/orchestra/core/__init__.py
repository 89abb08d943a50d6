"""Orchestra's rules, as pure functions and data that do no I/O and read no clock."""
