import re
from pathlib import Path

from orchestra.api.mount import OPERATIONS, PREFIX
from orchestra.api.openapi import describe
from orchestra.protocol.runners import AcpRunner, ModelRunner, ScriptRunner
from orchestra.schemas.events import BY_KIND
from orchestra.schemas.views import RunnerSettings


def test_openapi_describes_each_kind_of_event_with_a_model_of_its_own():
    schemas = describe(OPERATIONS, PREFIX)["components"]["schemas"]
    mapping = schemas["AnyEvent"]["discriminator"]["mapping"]
    assert set(mapping) == set(BY_KIND)
    for kind, reference in mapping.items():
        schema = schemas[reference.rpartition("/")[2]]
        assert (schema["properties"]["kind"]["const"], bool(schema["description"])) == (kind, True)
        assert {"seq", "kind", "at"} <= set(schema["required"])


def test_the_manual_names_each_family_of_events():
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    assert {kind.partition(".")[0] for kind in BY_KIND} <= set(re.findall(r"`(\w+)\.", manual))


def test_stored_runner_settings_have_the_fields_of_the_runners_less_the_key():
    fields = {name for model in (ModelRunner, AcpRunner, ScriptRunner) for name in model.model_fields}
    assert set(RunnerSettings.__annotations__) == fields - {"api_key"}
