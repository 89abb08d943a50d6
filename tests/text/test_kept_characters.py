"""Math, code and paths that are written without backticks keep every character, and Markdown still works."""

import re
from html import unescape

import pytest

from orchestra.core.messages.mentions import names_in
from orchestra.text.markdown import render_markdown

MATH = [
    r"$a_1 *b* \{c\} \, d_2$",
    r"$ \bar{x}_i *y* \% $",
    r"$$\sum_{i} *a* \\ [b](/c) &lt; \_$$",
    r"\(x^* + y^* \_ z\) and \[ a_{i} *b* \]",
    "$$\na\n=\nb\n- c\n+ d\n> e\n# f\n$$",
    "so \\[\na \\\\[2pt]\n- b\n\\] holds",
    "\\begin{align*}\na &= b \\\\\n- c\n\\end{align*}",
]
CODE = [
    *("__init__.py and __main__.py", "self.__dict__, __all__", "_config_.yml", "/_next/a_/b", "_private"),
    *("2*3*4", "2**3**4", "a*b*c", "(a+b)*(c+d)*e", "π*r*r", "*args, **kwargs and x**2", "count(*), sum(*)"),
    *("*.py and *.js", "src/*.py or lib/*.js", "src/**/test/**", "**/*.py, **/*.js", "**/node_modules/**"),
    *("test_*.py and *_test.go", ".*foo.*", "a[*].b[*]", '"*" or "*"', "*/5 * * * */2", "/* note */"),
    *(r"C:\Users\ada\_build\*.txt", r"\\server\share\.git", r"C:\Program Files\(x86)\#1", r"src\*.py", r".\_a"),
    *(r"^\d+\.\d+\*\$$", r"a\.b\+\?", r"pkg\__init__.py", r"¯\_(ツ)_/¯", "make \\\ninstall", r"C:\a\@types"),
    *("List<T> and <div>", "<xs:element> <std::vector>", "handlers[0](event)", ">= 3.11", "$5 and $10", "$A and $B"),
]


def shown(text):
    return unescape(re.sub(r"<.*?>", "", render_markdown(text, ()))).strip()


@pytest.mark.parametrize("text", MATH + CODE)
def test_no_character_vanishes(text):
    assert shown(text) == text
    assert shown(f"**See** {text}") == f"See {text}"
    assert shown("- " + text.replace("\n", "\n  ")) == text


def test_a_formula_may_follow_a_line_of_prose_and_hold_blank_lines():
    assert shown("So:\n$$\n\na\n=\n\n- b\n$$\n*Done*") == "So:\n$$\n\na\n=\n\n- b\n$$\nDone"


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**$5** or *$10*, and $20", "<strong>$5</strong> or <em>$10</em>, and $20"),
        ("**5$** or **10$**", "<strong>5$</strong> or <strong>10$</strong>"),
        ("**$HOME** and **$PATH**", "<strong>$HOME</strong> and <strong>$PATH</strong>"),
        ("**$x_1$**, _a_. (*b*) __c d__", "<strong>$x_1$</strong>, <em>a</em>. (<em>b</em>) <strong>c d</strong>"),
        ("**a**/**b** **src/** **.env**", "<strong>a</strong>/<strong>b</strong> <strong>src/</strong> <strong>.env"),
        ("**match *.py in __init__.py**", "<strong>match *.py in __init__.py</strong>"),
        ("这是**重点**内容, **굵게**는", "这是<strong>重点</strong>内容, <strong>굵게</strong>는"),
        (r"\*a\* snake\_case \$5 \@ada", "*a* snake_case $5 @ada"),
        ("1\\. a\n\\# b", "1. a<br>\n# b"),
        ("- Cafe $$\n- Bistro $$", "<li>Cafe $$</li>\n<li>Bistro $$</li>"),
        ("3. a\n7. b\n8. c", '<ol start="3">\n<li>a</li>\n<li value="7">b</li>\n<li>c</li>'),
        ("```SELECT 1\nFROM t\n```", "<code>SELECT 1\nFROM t\n</code>"),
    ],
)
def test_markup_that_is_meant_still_works(text, html):
    assert html in render_markdown(text, ())


def test_a_table_drops_no_cell():
    head = "| a | b |\n|---|---|\n"
    rows = "| `x | y` | $|z|$ |\n| $\\|v\\|$ | `$p \\| $q` \\| r |\n| $5 | $10 |"
    cells = [line for line in shown(head + rows).split("\n") if line]
    assert cells == ["a", "b", "x | y", "$|z|$", r"$\|v\|$", "$p | $q | r", "$5", "$10"]
    assert shown(head + "| 1 | 2 | 3 |") == head + "| 1 | 2 | 3 |"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("$5 for @ada and $10 for @bo", ["ada", "bo"]),
        ("$x$ @ada $$ @bo $$", ["ada", "bo"]),
        ("$a `@ada` b$ and \\( \\@bo \\)", []),
        ("$$\n```\n@ada\n```\n$$", []),
        ("> $$\n> @ada\n> $$\n\n@bo", ["bo"]),
        (r"C:\node_modules\@ada and @a\-b", ["a-b"]),
    ],
)
def test_math_and_paths_change_no_mention(text, names):
    assert names_in(text) == names
