"""Pages that look at past work: transcripts, turns, chains, search and spending."""
