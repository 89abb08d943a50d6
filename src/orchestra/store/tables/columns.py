"""Defines column types and a naming convention that work the same on SQLite and PostgreSQL."""

from typing import Any, ClassVar, NamedTuple

from sqlalchemy import JSON, BigInteger, Enum, Index, Integer, MetaData, Text, text
from sqlalchemy import Table as SqlTable
from sqlmodel import Field, SQLModel

from orchestra.core.turns.states import State

# SQLite numbers rows by itself only in a column that is spelled INTEGER, which has 64 bits there.
_BIG: Any = BigInteger().with_variant(Integer(), "sqlite")
_JSON: Any = JSON(none_as_null=True)
_STATE: Any = Enum(State, native_enum=False, length=16, values_callable=lambda states: [s.value for s in states])


class Inheritance(NamedTuple):
    """Says that a row in which the column `when` is set takes these `columns` from the row that `parent` names."""

    when: str
    parent: str
    columns: tuple[str, ...]


class Table(SQLModel):
    __inheritance__: ClassVar[Inheritance | None] = None
    # No row is ever validated, so no validator is built.
    model_config = {"defer_build": True}
    # SQLite can alter a table only by copying it, and Alembic can copy only constraints that have names.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )


def table_of(model: type[Table]) -> SqlTable:
    return model.metadata.tables[str(model.__tablename__)]


def big(**options: Any) -> Any:
    return Field(sa_type=_BIG, **options)


def word(**options: Any) -> Any:
    """Declares a text column for a `Literal` of strings, so that values can be added without a migration."""
    return Field(sa_type=Text, **options)


def json(**options: Any) -> Any:
    return Field(sa_type=_JSON, **options)


def state() -> Any:
    return Field(sa_type=_STATE)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))
