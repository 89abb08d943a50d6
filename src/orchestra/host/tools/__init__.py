"""The tools that run on the host, and the ways in which agents reach every tool.

Importing `mcp` takes a second and tens of megabytes, so `mcp_server` and `mcp_client` are loaded on first use.
"""
