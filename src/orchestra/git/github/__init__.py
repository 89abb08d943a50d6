"""Pull requests, through GitHub's REST API."""
