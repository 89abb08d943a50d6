"""The handlers under `/api/v1`, one module for each feature."""
