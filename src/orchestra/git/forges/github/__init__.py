"""GitHub and GitHub Enterprise, through their REST API."""
