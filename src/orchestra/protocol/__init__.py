"""The link between server and host: its messages, and the JSON-RPC that carries them."""
