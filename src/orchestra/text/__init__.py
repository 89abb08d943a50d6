"""Writes text for models and pages: preambles, prompts, envelopes and Markdown."""
