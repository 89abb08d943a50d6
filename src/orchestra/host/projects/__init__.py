"""Projects on a host: mirrors, each channel's checkouts, and publishing.

Mirrors, records and the credential belong to the host, and `orchestra.git` runs git on them. Agents control a checkout,
hooks and settings included, so git runs in one only through `checkout`, in the sandbox. Commits cross between the two
as packs (`pack_transfer`), and no claim of a checkout is trusted without the objects to prove it.
"""
