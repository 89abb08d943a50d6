"""Reads turns and what belongs to them: generations, preambles, tool calls and summaries."""
