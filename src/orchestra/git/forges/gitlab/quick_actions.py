"""Keeps GitLab from running a line of a description or comment, such as `/merge`, with the token's permissions."""

import re

# Any word, because each version adds commands. A path such as /usr/bin is no command.
_COMMAND = re.compile(r"(\A\s+|^)(?=/[\w-]+(?:\s|$))", re.MULTILINE)


def without_quick_actions(text: str) -> str:
    """Escapes the slash of each line that could be a command. Markdown hides the backslash, except in code.

    Code blocks are not spared, because GitLab's versions disagree with CommonMark on where one ends. GitLab deletes
    carriage returns before it looks for commands, so that comes first here too.
    """
    return _COMMAND.sub(r"\1\\", text.replace("\r", ""))
