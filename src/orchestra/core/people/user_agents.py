"""Derives a short browser name from a User-Agent header, so that people can recognise their own sessions."""

# The order matters, because each browser's header also names some of those after it.
_BROWSERS = {"Edg": "Edge", "OPR/": "Opera", "Firefox/": "Firefox", "FxiOS/": "Firefox", "CriOS/": "Chrome"}
_BROWSERS |= {"Chrome/": "Chrome", "Safari/": "Safari"}
_SYSTEMS = {"iPhone": "iPhone", "iPad": "iPad", "Android": "Android", "CrOS": "ChromeOS", "Windows": "Windows"}
_SYSTEMS |= {"Mac OS": "macOS", "Linux": "Linux"}


def browser_name(user_agent: str) -> str:
    browser, system = (
        next((name for mark, name in known.items() if mark in user_agent), None) for known in (_BROWSERS, _SYSTEMS)
    )
    return f"{browser or 'A browser'}{f' on {system}' if system else ''}"
