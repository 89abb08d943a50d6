"""Orchestra: teams chat with crews of AI agents. Every module is internal; this package exports nothing."""
