"""Rules for webhooks: how an incoming body is read, and where an outgoing one may be sent."""
