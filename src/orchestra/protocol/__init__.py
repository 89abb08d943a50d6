"""The link between server and host: its messages, and the JSON-RPC that carries them."""

# These are here because the command line needs them, and must load nothing heavy before `--help`.
DEFAULT_PORT = 8420
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
