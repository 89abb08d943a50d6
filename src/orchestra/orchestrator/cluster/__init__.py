"""How a server shares one database with other servers, each of which is a node."""
