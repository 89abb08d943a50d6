"""Picks out the parts of a message that look like credentials.

A redaction erases these from everyone's writing without asking, so a word, a name, a path, an address or a commit's
hash must never count. What is in doubt is left, and the redaction's dialog shows where it is repeated.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

_SHORTEST = 6
# Keys whose issuers give them a fixed prefix.
_ISSUED = re.compile(
    r"""(?<![\w-])(?:
        (?:sk|xai|glpat|xox[abeprs]|xapp|pypi)-[\w-]{16,}
        | (?:gh[oprsu]|github_pat|[rs]k_(?:live|test)|whsec|hf|npm|gsk|orc)_[\w-]{16,}
        | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{35} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----([^-]*)")
_URL = re.compile(r"\b[a-z][a-z0-9+.-]{1,20}://[^\s<>\"'`]+", re.IGNORECASE)
_LOGIN = re.compile(r"[^/]*://([^/:@]*):([^/]+)@")
_WEBHOOK = re.compile(r"/(?:services/T\w+/B\w+|api/webhooks/\d+)/([\w-]{16,})")
_LABEL = (
    r"(?:pass(?:word|wd|phrase|code|wort)|secret|token|credentials?|bearer|signature|api_?key|(?-i:Key)"
    r"|(?<![a-z])(?:pass|pwd?|sig|pin|key)(?=\W{0,4}[:=]|[ ]is[ ])"
    r"|mot[ ]de[ ]passe|contraseña|senha|пароль|密码|密碼|密钥|パスワード|비밀번호)"
)
_PASSWORD = re.compile(r"pass|pwd?|contraseña|senha|пароль|密码|密碼|パスワード|비밀번호", re.IGNORECASE)
_LABELLED = re.compile(
    # The value is matched in a lookahead, because it may contain the next label.
    rf"""(?P<label>{_LABEL})(?![a-z])[*_"'`]{{0,3}}
    (?:[ ]for(?:[ ][\w.@-]{{1,40}}){{1,3}}?(?=[ ]is[ ]|:))?
    (?:[ ]{{0,3}}[:=：是为は]{{1,2}}|[ ](?:is|was|to|ist|est|es):?(?:[ ]now)?(?=\s)|(?=[ ]))[*]{{0,2}}\s{{0,3}}
    (?=(?P<quote>["'`“\u2018])(?P<quoted>[^\n]{{1,200}}?)(?:(?P=quote)|[”\u2019])|(?P<bare>[!-~]{{1,500}}))""",
    re.VERBOSE | re.IGNORECASE,
)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_NO_SECRET = re.compile(
    r"""[$%<{\[(*].* | \.{0,2}~?/.* | [\w.]+[(\[].*                  # a variable, a placeholder, a path, a call
    | [\w./-]+\.[A-Za-z][a-z0-9]{0,5} | [^@\s]+@[\w.-]+\.[a-z]{2,}   # a file, a host, an e-mail address
    | [a-z+]+://.* | v?\d+(?:[.:/-]\d+)+\w*                          # an address, a version, a date
    | [A-Z]{2,}-\d+ | (?i:sha|rsa|aes|ed|base|utf|argon|x|oauth)-?\d+\w{0,2}  # a ticket, an algorithm
    """,
    re.VERBOSE,
)
_AROUND = "\"'`*_()[]{}<>,.;:"


def credentials_in(text: str, *, question: str = "") -> list[str]:
    """Returns the parts of a text that look like credentials.

    `question` is the question that the text answers, which may show that a lone word is a password.
    """
    found = [*marked_credentials_in(text)]
    for word in re.findall(r"[!-~]+", _URL.sub(" ", text)):
        for part in re.split(r"[=:,;\"'`]", word) if len(word) <= 500 else ():
            if _is_random(part := part.strip(_AROUND).rstrip("?")):
                found.append(part)
    if re.search(rf"(?:{_LABEL}|\bkey)(?![a-z])", question, re.IGNORECASE) and len(text.split()) == 1:
        found += _value(text.strip(), is_password=bool(_PASSWORD.search(question)))
    return list(dict.fromkeys(found))


def marked_credentials_in(text: str) -> Iterator[str]:
    """Yields only the credentials that have a label or a known format.

    That suits a file, which may be full of checksums that look random.
    """
    yield from (key for key in _ISSUED.findall(text) if re.search(r"\d|[A-Z]", key))
    for body in _PRIVATE_KEY.findall(text):
        yield from (line for line in body.split() if len(line) >= 16)
    for url in _URL.findall(text):
        yield from _WEBHOOK.findall(url)
        if (login := _LOGIN.match(url)) and not login[2].startswith(("$", "<", "{", "[", "*")):
            # A common word such as `postgres` is erased only together with its user name.
            yield from [*_value(unquote(login[2]), is_password=True)] or [f"{login[1]}:{login[2]}@"]
    for match in _LABELLED.finditer(text):
        is_password = bool(_PASSWORD.search(match["label"]))
        if quoted := match["quoted"]:
            is_a_passphrase = is_password and len(quoted.split()) >= 3 and len(quoted) >= 12
            yield from [quoted] if is_a_passphrase else _value(quoted, is_password=is_password, is_exact=True)
        else:
            is_in_a_query = re.search(r"[?&]\w*$", text[max(0, match.start() - 30) : match.start()])
            yield from _value(
                match["bare"].partition("&")[0] if is_in_a_query else match["bare"], is_password=is_password
            )


def _value(typed: str, *, is_password: bool, is_exact: bool = False) -> Iterator[str]:
    """Yields the value that follows a label if it looks like a secret, and not like an ordinary word or a name."""
    value = typed if is_exact else typed.strip("\"'`*()<>,.;:").rstrip("?")
    if len(value) < _SHORTEST or " " in value or _NO_SECRET.fullmatch(typed) or _NO_SECRET.fullmatch(value):
        return
    has_digit, has_symbol = bool(re.search(r"\d", value)), bool(re.search(r"[!#$%&*+@^~]", value.rstrip("!")))
    if is_password:
        looks_secret = (
            has_digit or has_symbol or _has_short_words(value) or (value.count("-") >= 3 and len(value) >= 20)
        )
    else:
        # Be stricter here, because "key" may also mean a table's key, and "token" a parser's token.
        is_a_name = re.fullmatch(r"[a-z]+(?:[_-][a-z]+)*[_-]?\d{0,2}|\d+", value, re.IGNORECASE)
        looks_secret = len(value) >= 8 and (_has_short_words(value) or has_symbol or (has_digit and not is_a_name))
    if looks_secret:
        yield value


def _is_random(word: str) -> bool:
    """Whether a word with no label can only be a generated secret. It mixes both cases with digits, unlike a hash."""
    if _NO_SECRET.fullmatch(word) or not all(re.search(kind, word) for kind in ("[a-z]", "[A-Z]", r"\d")):
        return False
    has_symbol = re.search(r"[!#$%&*@^]", word.rstrip("!").lstrip("@#"))
    return len(word) >= 8 if has_symbol else len(word) >= 12 and _has_short_words(word)


def _has_short_words(value: str) -> bool:
    """Whether letter case and digits change as often as in random text, and more often than in a name like getUser2."""
    words = _WORDS.findall(value)
    return len(words) >= 5 and sum(map(len, words)) / len(words) <= 2.4 and len(words) > 2 * value.count("-")
