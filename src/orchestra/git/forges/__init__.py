"""Works with pull requests and issues on GitHub, Gitea and GitLab, through one interface."""
