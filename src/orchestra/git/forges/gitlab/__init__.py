"""GitLab, through its REST API."""
