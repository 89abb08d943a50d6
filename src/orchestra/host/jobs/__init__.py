"""Background commands and monitors. They belong to the host, so they outlive turns, generations and the link."""
