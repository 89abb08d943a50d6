"""The host: the program that connects to the server and runs agents' turns."""
