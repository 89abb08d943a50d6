"""Runs coding agents over the Agent Client Protocol (ACP). Only `presets` and `homes` are cheap to import."""
