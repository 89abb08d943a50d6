"""Reads for the review pages: transcripts, the turn inspector and chains."""
