"""Works with pull requests through GitHub's REST API."""
