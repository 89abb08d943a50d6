"""Coding agents, over the Agent Client Protocol. Only `presets` and `homes` are light to import."""
