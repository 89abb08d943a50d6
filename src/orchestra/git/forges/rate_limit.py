"""Keeps a token from calling a forge while it is rate-limited."""

import time

import httpx2

UNSTATED_S = 60.0
LONGEST_S = 3600.0

# When each rate-limited token may call again. GitHub bans tokens that keep calling while they are limited, and every
# channel of a project uses the same token.
_quiet_until: dict[bytes, float] = {}
# Each token's last wait where the forge stated none. GitHub asks for a longer one each time, until a call succeeds.
_guessed_s: dict[bytes, float] = {}


class RateLimit:
    def __init__(self, key: bytes) -> None:
        self._key = key

    @property
    def wait_s(self) -> float:
        return max(0.0, _quiet_until.get(self._key, 0.0) - time.monotonic())

    def was_hit(self, response: httpx2.Response) -> bool:
        """Returns whether a response is a rate limit, and if so records how long to wait.

        The primary and secondary limits both answer 403 or 429. So does a missing permission.
        """
        if response.status_code not in (403, 429):
            _guessed_s.pop(self._key, None)
            return False
        # GitLab's headers have no `x-`.
        prefix = "ratelimit" if "ratelimit-reset" in response.headers else "x-ratelimit"
        after, reset = (response.headers.get(name, "") for name in ("retry-after", f"{prefix}-reset"))
        if after.isdecimal():
            wait_s = float(after)
        elif response.headers.get(f"{prefix}-remaining") == "0" and reset.isdecimal():
            wait_s = max(1.0, float(reset) - time.time())
        elif response.status_code == 429 or "rate limit" in response.text.lower():
            wait_s = _guessed_s[self._key] = min(2 * _guessed_s.get(self._key, 0.0) or UNSTATED_S, LONGEST_S)
        else:
            return False
        _quiet_until[self._key] = time.monotonic() + min(wait_s, LONGEST_S)
        return True
