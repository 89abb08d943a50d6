"""A misspelt column fails the type check if it is a keyword, and this test if it is in a Core statement."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import sqlalchemy as sa

import orchestra

SOURCE = Path(orchestra.__file__).parent
ROOT = Path(__file__).parents[2]
MISTAKES = """\
from orchestra.core.turns.states import State
from orchestra.store.rows import Transaction
from orchestra.store.tables.turns import Turn


def use(db: Transaction, turn: Turn) -> None:
    db.find(Turn, state=(State.ACTIVE, State.HELD), ended_at=None)
    db.update(turn, attempt=2)
    db.find(Turn, stat=State.ACTIVE)
    db.update(turn, attempt="2")
    db.insert(Turn, agnet="a")
    turn.model_dump()
"""


def test_mypy_refuses_a_wrong_column_a_wrong_value_and_a_method_that_rows_lack(tmp_path):
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(tmp_path / "mistakes.py")]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.splitlines()
    errors = {int(line.split(":")[1]): line for line in lines if ": error:" in line}
    assert sorted(errors) == [9, 10, 11, 12], lines
    assert '"Turn" has no column "stat"' in errors[9]


def test_every_column_that_a_statement_names_is_in_its_table():
    named = []
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Attribute(value=ast.Attribute(value=ast.Name(id=name), attr="c"), attr=column):
                    module = ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
                    if isinstance(table := getattr(importlib.import_module(module), name, None), sa.FromClause):
                        named.append((f"{module}: {name}.c.{column}", hasattr(table.c, column)))
    assert len(named) > 100
    assert [where for where, exists in named if not exists] == []
