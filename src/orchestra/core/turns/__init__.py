"""Rules for turns: their states, and how inputs are queued for them."""
