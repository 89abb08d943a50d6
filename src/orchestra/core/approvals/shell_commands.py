"""Takes a shell command apart into the commands that it runs, for `allow` and `deny` to judge.

This guards against mistakes. A script, or a variable that holds a program's name, hides what it runs from any parser.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
_SHELL = re.compile(r"(?:/usr/local|/usr)?(?:/bin/)?(?:ba|da|z)?sh")
_WRAPPER = re.compile(
    r"sudo|doas|env|time|timeout|nice|ionice|nohup|setsid|stdbuf|flock|watch|command|builtin|exec|xargs|find"
)
_ASSIGNMENT = re.compile(r"\w+\+?=.*", re.DOTALL)
_HARMLESS_TARGET = re.compile(r"(?!.*\.\.)(?:/dev/null|(?:/tmp/|/workspace/)?[\w.][\w./-]*)")
_DEPTH = 4
_WRAPPER_WORDS = 12

Words = tuple[str, ...]


@dataclass(frozen=True)
class ParsedCommand:
    # Every command in the text's lists, pipelines and substitutions, without quotes and redirections.
    commands: tuple[Words, ...]
    # False if the text may do more than `commands` shows, for example through a redirection or a syntax error.
    is_plain: bool


def read_command(text: str, depth: int = 0) -> ParsedCommand:
    root = _parse(text)
    commands: list[Words] = []
    is_plain = not root.has_error and not re.search(r"\S\\\n\S|\n\\|\r", text)
    for node in _walk(root):
        is_plain &= not _hides_something(node)
        if (words := _words(node)) and (script := _script_of(words)) is not None and depth < _DEPTH:
            inner = read_command(script, depth + 1)
            commands += inner.commands
            is_plain &= inner.is_plain
        elif words:
            commands.append(words)
    return ParsedCommand(tuple(commands), is_plain and bool(commands))


def statements(text: str, depth: int = 0) -> list[str]:
    """Splits a shell command into its statements, as they are written.

    A pipeline stays one statement, because what each of its parts does depends on the others.
    """
    found, waiting = [], [_parse(text)]
    while waiting:
        node = waiting.pop()
        is_bare = node.type == "command" and not any(child.type.endswith("redirect") for child in node.children)
        if node.type in ("program", "list"):
            waiting += reversed(node.named_children)
        elif is_bare and (script := _script_of(_words(node))) is not None and depth < _DEPTH:
            found += statements(script, depth + 1)
        elif node.type != "comment":
            found.append(_text(node))
    return found


def command_variants(text: str, depth: int = 0) -> Iterator[str]:
    """Yields every form of a shell command that a `deny` pattern should be matched against.

    That includes each command without its program's folder, and without a wrapper such as `sudo`.
    """
    reading = read_command(text)
    commands = list(reading.commands)
    if not reading.is_plain:
        commands += [_unquoted(piece) for piece in re.split(r"[;&|\n`(){}]", text.replace("\\\n", ""))]
    yield " ".join(text.split())
    scripts, has_shell = set[str](), False
    for words in commands:
        yield " ".join(words)
        while words and _ASSIGNMENT.fullmatch(words[0]):
            words = words[1:]
        is_wrapped = bool(words) and _WRAPPER.fullmatch(words[0].rpartition("/")[2])
        for start in range(min(len(words), _WRAPPER_WORDS if is_wrapped else 1)):
            inner = (words[start].rpartition("/")[2], *words[start + 1 :])
            yield " ".join(inner)
            if inner[0] == "eval":
                scripts.add(" ".join(inner[1:]))
            elif _SHELL.fullmatch(inner[0]):
                # Any operand may be the script, whatever options come first.
                scripts.update(inner[1:_WRAPPER_WORDS])
                has_shell = True
    if depth < 1:
        for script in scripts.union(_here_documents(text) if has_shell else ()):
            yield from command_variants(script, depth + 1)


def _here_documents(text: str) -> Iterator[str]:
    """Yields the text of a command's here-documents and here-strings."""
    for node in _walk(_parse(text)):
        if node.type == "heredoc_body":
            yield _text(node)
        elif node.type == "herestring_redirect":
            yield " ".join(_unquoted(_text(node).partition("<<<")[2]))


def _parse(text: str) -> Node:
    return Parser(_BASH).parse(text.encode()).root_node


def _walk(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.named_children)


def _words(node: Node) -> Words:
    if node.type == "command":
        parts = [child for child in node.named_children if not child.type.endswith("redirect")]
        if node.parent and node.parent.type == "redirected_statement":
            # The parser takes the `push` of `git >log push` for a second destination.
            for redirect in node.parent.children_by_field_name("redirect"):
                parts += redirect.children_by_field_name("destination")[1:]
        return tuple(" ".join(_unquoted(_text(part))) for part in parts)
    stands_alone = node.parent is not None and node.parent.type not in ("command", "declaration_command")
    if node.type in ("declaration_command", "unset_command", "test_command") or (
        node.type == "variable_assignment" and stands_alone
    ):
        return _unquoted(_text(node))
    return ()


def _hides_something(node: Node) -> bool:
    if node.type == "file_redirect":
        targets = [_text(target) for target in node.children_by_field_name("destination")]
        return len(targets) > 1 or not all(map(_HARMLESS_TARGET.fullmatch, targets))
    if node.type == "heredoc_body" and node.parent:
        start = next(child for child in node.parent.children if child.type in ("heredoc_start", "heredoc_body"))
        return "`" in _text(node) and not re.search("['\"]", _text(start))
    # The parser misses a substitution in some places, such as a variable's default.
    is_unread = node.type in ("word", "regex", "extglob_pattern") and re.search(r"`|[$<>]\(", _text(node))
    return node.type == "function_definition" or bool(is_unread)


def _script_of(words: Words) -> str | None:
    """Returns the COMMAND of `bash -lc COMMAND` and similar, or None. Coding agents often wrap commands this way."""
    is_shell = len(words) == 3 and _SHELL.fullmatch(words[0]) and re.fullmatch(r"-[elux]*c", words[1])
    return words[2] if is_shell else None


def _unquoted(text: str) -> Words:
    try:
        return tuple(shlex.split(text))
    except ValueError:
        return tuple(text.split())


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
