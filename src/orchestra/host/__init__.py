"""The host: the program that dials the server and runs agents' turns."""
