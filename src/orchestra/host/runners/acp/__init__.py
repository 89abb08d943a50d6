"""Coding agents, over the Agent Client Protocol. Only `lazy`, `presets` and `homes` are light to import."""
