"""A server whose people sign in at a real OpenID provider, on loopback."""

import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support.installation import Installation

_PACKAGES = Path(__file__).parents[3] / ".venv/node"


@contextmanager
def served_with_provider(folder, *arguments):
    if not ((node := shutil.which("node")) and (_PACKAGES / "node_modules/oidc-provider").is_dir()):
        pytest.skip("run scripts/prepare-node")
    command = [node, Path(__file__).with_suffix(".mjs"), _PACKAGES]
    with subprocess.Popen(command, env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as provider:
        try:
            issuer = next(line.split()[1] for line in provider.stdout if line.startswith("issuer "))
            settings = {
                # As it is often pasted.
                "ORCHESTRA_OIDC_ISSUER": f"{issuer}/",
                "ORCHESTRA_OIDC_CLIENT_ID": "orchestra",
                "ORCHESTRA_OIDC_CLIENT_SECRET": "a dummy secret",
                "ORCHESTRA_OIDC_NAME": "Example ID",
                "ORCHESTRA_OIDC_SIGN_UP": "@Example.com, example.net",
            }
            with closing(Installation(folder, **settings)) as installation:
                installation.admin = installation.start(*arguments).human("root", admin=True)
                print(f"{installation.url}/sign-in/oidc/callback", file=provider.stdin, flush=True)
                assert "ready\n" in provider.stdout
                yield installation
                assert "Traceback" not in installation.log
        finally:
            provider.kill()
