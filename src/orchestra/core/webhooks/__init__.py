"""Rules for webhooks: how an incoming body is read, and how Slack formats text."""
