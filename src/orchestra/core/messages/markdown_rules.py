r"""Overrides some of CommonMark's rules, so that math, code and paths keep their characters.

People and models write `2*3*4`, `__init__.py`, `C:\work\_build` and LaTeX without backticks, and CommonMark takes parts
of those for markup and drops them. Where a character could be either, these rules show it. A wrong guess then costs
only some formatting.
"""

import re

import regex  # type: ignore[import-untyped]
from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_MATH_OPENER = re.compile(r"\$\$?|\\[(\[]|\\begin\{([A-Za-z]{1,20}\*?)\}")
_DISPLAY_OPENER = re.compile(r"\$\$|\\\[|\\begin\{([A-Za-z]{1,20}\*?)\}")
_CLOSERS = {"$": "$", "$$": "$$", r"\(": r"\)", r"\[": r"\]"}
# A formula may have blank lines in it only if its opener has a line to itself.
LONE_MATH_OPENER = re.compile(rf"^[ \t]*(?:{_DISPLAY_OPENER.pattern})[ \t]*$", re.MULTILINE)
_FORMULA_CHARS = 10_000
# Searching this many characters counts as one step of the parser's budget.
_CHARS_A_STEP = 500
# Text with a code span or an escaped `@` is never treated as math, which would turn a non-mention into a mention.
_NOT_IN_MATH = re.compile(r"`|~~~|\\[@＠]")
# As in Pandoc, no space is inside the signs and no digit follows, which leaves "$5 and $10" prose. TeX may have spaces.
_DOLLAR_MATH = re.compile(
    r"(?<![A-Za-z0-9])\$(?:(?![\s*])(?:\\.|[^$\\])++(?<!\s)|(?= [^$]*[\\^_])[^$]+ )\$(?![A-Za-z0-9])"
)

# A letter or digit of a script that puts spaces between words. In other scripts emphasis begins right beside one.
_LETTER = r"[[\p{L}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
# The positions at which a run of `*` or `_` cannot open or close emphasis. Both are matched at the run's start.
_CANNOT_OPEN = regex.compile(
    rf"""
      (?<= {_LETTER} | [)\]}}\\] )                   # 2*3, (a+b)*c, \bar{{x}}_i
    | (?<= [./=^] ) (?: \*(?!\*) | _ )               # .*, src/*, /_next
    | \* [./_,)\]}}-] | _\{{                         # *.py, count(*)
    | (?<=") \*+" | (?<=') \*+'                      # "*"
    | (?<=/) \*\* [/,.] | \*\*/ (?: \* | \S{{0,200}}/\* )  # src/**/a, **/*.py, **/build/**
    | __ \w{{1,100}} __                              # __init__
    """,
    regex.VERBOSE | regex.V1,
)
_CANNOT_CLOSE = regex.compile(
    rf"""
      \*++ {_LETTER}                                 # a*b
    | (?<= [/_(\[=^] ) \*(?!\*)                      # src/*, test_*
    | (?: \* | _++ ) (?: [(\[{{/] | \.{_LETTER} )    # a*(b), test*.py, _config_.yml
    | (?<=") \*+" | (?<=') \*+'
    | (?<= [/"'] ) \*\*/
    | (?<= __\w{{1,100}} ) __
    """,
    regex.VERBOSE | regex.V1,
)

# The backslashes that are there to switch off markup. Any other is part of the text.
_ESCAPE = regex.compile(
    r"""
      \\ (?: [@`~] | \*(?!\.\w) | _(?!_\w) | \$(?=\d) )
    | (?<= ^ ) \\[-+\#>|=] | (?<= ^\d{1,9} ) \\[.)]
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# Models escape the hyphen or underscore of a handle. A backslash that stayed would cut the mention short.
_IN_A_HANDLE = regex.compile(r"(?<=(?<![\w\\])@[\w\\-]{1,64})\\[-_]")
# Near one of these, every backslash belongs to a path, a pattern or TeX.
_LITERAL_BACKSLASH = re.compile(r"\\[^\W_]|\\\\|(?:\b[A-Za-z]:|(?<!\w)\.|[%¯])\\")
_NEAR_CHARS = 80

_LINK_TARGET = re.compile(r"https?://|mailto:|/", re.IGNORECASE)
_CELL = re.compile(r"(?:\\.|`[^`]++`|\$(?![\s\d])[^$]++(?<!\s)\$(?!\d)|[^|])*+")
_CELL_PART = re.compile(r"`[^`]++`|(?P<math>\$[^$`]*+\$|\\\(.{0,500}?\\\))|\\\|")


def install_markdown_rules(parser: MarkdownIt) -> None:
    """Installs this module's rules in a parser. They count their work in `env["steps"]`, the parser's budget."""
    parser.block.ruler.at("table", _table, {"alt": ["paragraph"]})
    parser.block.ruler.at("blockquote", _blockquote, {"alt": ["paragraph", "blockquote", "list"]})
    parser.block.ruler.before("lheading", "display_math", _display_math, {"alt": ["paragraph"]})
    parser.inline.ruler.before("escape", "math", _math)
    parser.inline.ruler.at("escape", escape)
    parser.inline.ruler.at("emphasis", _emphasis)
    # Otherwise `handlers[0](event)` and `<xs:element>` would be links.
    parser.validateLink = lambda url: bool(_LINK_TARGET.match(url))  # type: ignore[method-assign]


def _closer(opener: re.Match[str]) -> str:
    return rf"\end{{{opener[1]}}}" if opener[1] else _CLOSERS[opener[0]]


def _math(state: StateInline, silent: bool) -> bool:
    """Parses an inline formula as plain text, including its delimiters."""
    source, start = state.src, state.pos
    if not (opener := _MATH_OPENER.match(source, start, state.posMax)):
        return False
    limit = min(state.posMax, start + _FORMULA_CHARS)
    if opener[0] == "$":
        end = found.end() if (found := _DOLLAR_MATH.match(source, start, limit)) else 0
    else:
        end = place + len(_closer(opener)) if (place := source.find(_closer(opener), opener.end(), limit)) > 0 else 0
        state.env["steps"] += ((end or limit) - start) // _CHARS_A_STEP
    if not end or _NOT_IN_MATH.search(source, start, end):
        return False
    if not silent:
        for number, line in enumerate(source[start:end].split("\n")):
            if number:
                state.push("softbreak", "br", 0)
            state.push("text", "", 0).content = line
    state.pos = end
    return True


def _display_math(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parses a multi-line formula as one paragraph, so that `- x` starts no list and `=` underlines no heading."""
    first = _line(state, start)
    if not (closer := _awaited_closer(first)) or _NOT_IN_MATH.search(first):
        return False
    indent = min(state.blkIndent, state.sCount[start])
    may_have_gaps = bool(LONE_MATH_OPENER.match(first))
    for last in range(start + 1, end):
        line = _line(state, last)
        state.env["steps"] += 1 + len(line) // _CHARS_A_STEP
        if _NOT_IN_MATH.search(line) or (state.sCount[last] < indent if line else not may_have_gaps):
            return False
        if closer in line:
            break
    else:
        return False
    if not silent:
        state.line = last + 1
        state.push("paragraph_open", "p", 1).map = [start, state.line]
        inline = state.push("inline", "", 0)
        inline.content, inline.children = state.getLines(start, state.line, state.blkIndent, False).strip(), []
        inline.meta["is_math"] = True
        state.push("paragraph_close", "p", -1)
    return True


def _awaited_closer(line: str) -> str:
    """Returns what would close a formula that the line leaves open, if there is one."""
    place = 0
    while opener := _DISPLAY_OPENER.search(line, place):
        if (place := line.find(closer := _closer(opener), opener.end())) < 0:
            return closer
        place += len(closer)
    return ""


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def escape(state: StateInline, silent: bool) -> bool:
    """Switches off the markup after a backslash, but hides the backslash only if it is there for that purpose."""
    source, start = state.src, state.pos
    if source.startswith("\\\n", start) or not rules_inline.escape(state, silent):
        return False
    is_markup = _ESCAPE.match(source, start) and not _is_among_literal_backslashes(source, start)
    if not (silent or is_markup or _IN_A_HANDLE.match(source, start)):
        state.tokens[-1].content = source[start : state.pos]
    return True


def _is_among_literal_backslashes(source: str, place: int) -> bool:
    before = source[max(0, place - _NEAR_CHARS) : place].rpartition("\n")[2]
    return bool(_LITERAL_BACKSLASH.search(before + source[place : place + _NEAR_CHARS].partition("\n")[0]))


def _emphasis(state: StateInline, silent: bool) -> bool:
    start, known = state.pos, len(state.delimiters)
    if not rules_inline.emphasis.tokenize(state, silent):
        return False
    may_open, may_close = not _CANNOT_OPEN.match(state.src, start), not _CANNOT_CLOSE.match(state.src, start)
    for delimiter in state.delimiters[known:]:
        delimiter.open &= may_open
        delimiter.close &= may_close
    return True


def _blockquote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    is_comparison = state.src.startswith(">=", state.bMarks[start] + state.tShift[start])
    return not is_comparison and rules_block.blockquote(state, start, end, silent)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parses a table in which no cell is dropped.

    The library ends a cell at a `|` in code or math, and drops the cells that a row then has too many. Such a row is
    split again. If it still has too many, the whole table is shown as it was typed.
    """
    known = len(state.tokens)
    if not (is_table := rules_block.table(state, start, end, silent)) or silent:
        return is_table
    cells = [token for token in state.tokens[known:] if token.type == "inline"]
    rows = [token.map[0] for token in state.tokens[known:] if token.type == "tr_open" and token.map]
    width = len(cells) // len(rows)
    for index, number in enumerate(rows):
        line = _line(state, number).strip().removeprefix("|")
        if "\\|" not in line and line.rstrip("| ").count("|") < width:
            continue
        typed = _cells(line)
        if any(typed[width:]):
            state.env["steps"] += len(state.tokens) - known
            del state.tokens[known:]
            state.line = start
            return False
        for cell, content in zip(cells[index * width : (index + 1) * width], typed + [""] * width, strict=False):
            cell.content = content
    return True


def _cells(row: str) -> list[str]:
    r"""Splits a row at each `|` outside code and math. `\|` is a plain `|`, except in math, where it is TeX."""
    cells, place = [], 0
    while place <= len(row) and (cell := _CELL.match(row, place)):
        cells.append(_CELL_PART.sub(lambda part: part["math"] or part[0].replace("\\|", "|"), cell[0]).strip())
        place = cell.end() + 1
    return cells
