"""Rules for messages: Markdown, mentions, routing and attachments."""
