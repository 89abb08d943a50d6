"""Rules for showing files to people: the paths of a workspace, and previews."""
