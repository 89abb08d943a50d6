"""How much shorter a webhook's post is than its body.

The bodies are GitHub's published examples, without white space, as GitHub sends them. Run `scripts/prepare-node` first.
"""

import json
import time
from collections.abc import Iterator
from statistics import median

from benchmarks import ROOT
from benchmarks.harness import Bench, Row
from orchestra.core.webhooks.bodies import read_post

EXAMPLES = ROOT / ".venv/node/node_modules/@octokit/webhooks-examples/api.github.com/index.json"
EVENTS = ("workflow_run", "pull_request", "issue_comment", "push")


def sizes(event: str, payload: object) -> tuple[int, int]:
    body = json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
    return len(body), len(read_post(body.encode(), {"x-github-event": event}).text)


def measure(bench: Bench) -> Iterator[Row]:
    events = json.loads(EXAMPLES.read_bytes())
    pairs = {event["name"]: [sizes(event["name"], each) for each in event["examples"]] for event in events}
    groups = {name: pairs[name] for name in EVENTS} | {"all": [pair for group in pairs.values() for pair in group]}
    for name, group in groups.items():
        bodies, posts = zip(*group, strict=True)
        figure = f"{median(bodies):,.0f} characters become {median(posts):,.0f}, and at most {max(posts):,}"
        yield Row(f"Median of {len(group)} examples: {name}", figure)
    files = [f"packages/storefront/src/item-{number}/index.test.tsx" for number in range(bench.size(95_000))]
    push, began = {"commits": [{"message": "Reformat", "modified": files}]}, time.process_time()
    body, post = sizes("push", push)
    took = f"{(time.process_time() - began) * 1000:.0f} ms of processor time"
    yield Row(f"A push of {len(files):,} files", f"{body:,} characters become {post:,}, in {took}")
