"""What goes in and out at the edges: API bodies, crew files and tool arguments."""
