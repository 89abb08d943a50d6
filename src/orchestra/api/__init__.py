"""The JSON routes under `/api/v1`, and the host link."""
