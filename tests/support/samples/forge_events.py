"""Bodies of forges' webhook events."""

import json
from pathlib import Path

import pytest

_EXAMPLES = Path(__file__).parents[3] / ".venv/node/node_modules/@octokit/webhooks-examples/api.github.com/index.json"


def github_examples():
    """Returns the type and payload of each of GitHub's published examples."""
    if not _EXAMPLES.exists():
        pytest.skip("run scripts/prepare-node")
    return [(event["name"], each) for event in json.loads(_EXAMPLES.read_bytes()) for each in event["examples"]]


def workflow_run(conclusion):
    run = {"name": "tests", "conclusion": conclusion, "head_branch": "main", "node_id": "only-in-the-body"}
    return {"action": "completed", "workflow_run": run, "repository": {"full_name": "example/shop"}}
