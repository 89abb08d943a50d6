"""Projects on a host: mirrors, each channel's checkouts, and publishing.

There are two sides. Mirrors, records and the credential are the host's, and `orchestra.git` runs git there. A checkout
is the agents', hooks and settings included, so git runs in it only through `checkout`, in the sandbox. Commits cross
as packs (`crossing`), and nothing that a checkout says is believed without the objects to show for it.
"""
