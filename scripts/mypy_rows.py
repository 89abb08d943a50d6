"""A mypy plugin that checks the keyword arguments of row methods against their table's columns.

Python's types cannot say "the fields of this class, as keywords", so `db.find(Turn, stat=...)` would otherwise pass.
The plugin also refuses SQLModel's methods on a row, which at run time is only a named tuple.
"""

from collections.abc import Callable
from functools import partial

from mypy.nodes import ARG_NAMED, ARG_STAR2, TypeInfo, Var
from mypy.plugin import FunctionSigContext, MethodSigContext, Plugin
from mypy.types import CallableType, FunctionLike, Instance, NoneType, Type, UnionType, get_proper_type

TABLES = "orchestra.store.tables."
ROWS = "orchestra.store.rows."
# The keywords are filters, which may also be None or a tuple; or they are values to store.
METHODS = dict.fromkeys(("find", "first", "one", "lock", "lock_only", "delete"), "filters") | {
    "update": "values",
    "insert": "values",
}
# Functions that pass their keywords on to one of those, with the table that they do so for.
WRAPPERS = {
    "orchestra.actions.channels.locked_channel.LockedChannel.unfinished": ("filters", "turns.Turn"),
    "orchestra.actions.channels.locked_channel.LockedChannel.move": ("values", "turns.Turn"),
    "orchestra.actions.turns.end._end": ("values", "turns.Turn"),
    "orchestra.actions.jobs.lifecycle.running": ("filters", "jobs.Job"),
    "orchestra.actions.approvals.approval_requests.end_card": ("values", "approvals.Card"),
    "orchestra.actions.approvals.approval_requests.withdraw_cards": ("filters", "approvals.Card"),
    "orchestra.actions.approvals.approval_requests._card_for": ("filters", "approvals.Card"),
    "orchestra.actions.approvals.approval_requests._open": ("values", "approvals.Card"),
}

Context = MethodSigContext | FunctionSigContext


class RowsPlugin(Plugin):
    def get_method_signature_hook(self, fullname: str) -> Callable[[Context], FunctionLike] | None:
        if fullname.startswith(ROWS) and (use := METHODS.get(fullname.rpartition(".")[2])):
            return lambda context: _with_columns(context, use, _table_of_first_argument(context))
        if fullname.startswith(TABLES) and fullname.rpartition(".")[2].startswith(("model_", "sqlmodel_")):
            return _refuse_method
        return self.get_function_signature_hook(fullname)

    def get_function_signature_hook(self, fullname: str) -> Callable[[Context], FunctionLike] | None:
        if fullname not in WRAPPERS:
            return None
        use, name = WRAPPERS[fullname]
        return partial(_with_columns, use=use, table=self.lookup_fully_qualified(TABLES + name).node)


def _refuse_method(context: Context) -> FunctionLike:
    context.api.fail("A row is a named tuple, and has no such method", context.context)
    return context.default_signature


def _table_of_first_argument(context: Context) -> TypeInfo | None:
    """The argument is a table's class or one of its rows. Generic code names no one table, and is not checked."""
    given = get_proper_type(context.api.get_expression_type(context.args[0][0]))
    if isinstance(given, FunctionLike) and given.is_type_obj():
        return given.type_object()
    return given.type if isinstance(given, Instance) else None


def _with_columns(context: Context, use: str, table: TypeInfo | None) -> FunctionLike:
    """Returns the signature with a typed parameter for each column that the call names."""
    signature: CallableType = context.default_signature
    if table is None:
        return signature
    fields = table.metadata["pydantic-mypy-metadata"]["fields"]
    names = [name for name in context.context.arg_names if name and name not in signature.arg_names]
    columns: dict[str, Type] = {}
    for name in names:
        if name in fields and isinstance(column := table[name].node, Var) and column.type:
            several = context.api.named_generic_type("builtins.tuple", [column.type])
            columns[name] = UnionType([column.type, several, NoneType()]) if use == "filters" else column.type
        else:
            context.api.fail(f'"{table.name}" has no column "{name}"', context.context)
    return signature.copy_modified(
        arg_names=[*signature.arg_names[:-1], *columns, None],
        arg_kinds=[*signature.arg_kinds[:-1], *[ARG_NAMED] * len(columns), ARG_STAR2],
        arg_types=[*signature.arg_types[:-1], *columns.values(), signature.arg_types[-1]],
    )


def plugin(version: str) -> type[Plugin]:
    return RowsPlugin
