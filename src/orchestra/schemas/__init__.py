"""Pydantic models for Orchestra's inputs and outputs: API bodies, crew files and tool arguments."""
