"""Rules for incoming webhooks: how a body is checked, read, summarised and matched."""
