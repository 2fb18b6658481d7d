import json
import math
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from rillet.mcp.references import InvalidSchemaError
from rillet.mcp.schemas import build_model_schema

NODE = {"$ref": "#/$defs/Node"}
TREE = {"type": "object", "properties": {"children": {"type": "array", "items": NODE}}}


def build_schema(subschema, **definitions):
    return {"type": "object", "properties": {"a": subschema}, "$defs": definitions}


def convert_with_langchain(model_schema):
    tool = StructuredTool(name="find", description="Find.", args_schema=model_schema)
    parameters = convert_to_openai_tool(tool)["function"]["parameters"]
    return json.loads(json.dumps(parameters, allow_nan=False))


def build_reference_chain(length, width):
    definitions = {
        f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}] * width} for i in range(length)
    }
    return build_schema({"$ref": "#/$defs/d0"}, **definitions, **{f"d{length}": {}})


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (build_schema(NODE), "dangling"),
        (build_schema({"$ref": "#/type"}), "dangling"),
        (build_schema({"default": NODE}), "dangling"),
        ({"anyOf": [{}], "properties": {"a": {"$ref": "#/anyOf/0"}}}, "dangling"),
        (build_schema({"$ref": "https://shop.example/a.json"}), "not a local"),
        (build_schema({"$ref": "#node"}, Node={"$anchor": "node"}), "not a local"),
        ({"properties": {"$ref": {"type": "string"}}}, "not a local"),
        ({"$ref": "#"}, "cyclic"),
        (build_schema(NODE, Node=NODE), "cyclic"),
        (build_schema(NODE, Node={"anyOf": [{"$ref": "#/$defs/B"}]}, B=NODE), "cyclic"),
        (build_reference_chain(25, 2), "expands to more than"),
        (build_reference_chain(500, 1), "nested more than"),
        (reduce(lambda inner, _: {"items": inner}, range(150), {}), "nested more than"),
        (build_schema({"maximum": math.inf}), "Infinity"),
        ({"$schema": "http://json-schema.org/draft-03/schema#", "anyOf": 5}, "not valid"),
    ],
)
def test_unconvertible_schema_raises_with_the_cause(schema, expected):
    with pytest.raises(InvalidSchemaError, match=expected):
        build_model_schema(schema)


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (build_schema(NODE, Node={"type": "string"}, Unused={"$ref": "#/x"}), {"type": "string"}),
        (build_schema({"$ref": "#/$defs/a~1b%20c"}, **{"a/b c": {"const": 1}}), {"const": 1}),
        (build_schema({"$ref": "#/$defs/A/anyOf/0"}, A={"anyOf": [{"const": 1}]}), {"const": 1}),
        (
            build_schema(NODE, Node=TREE),
            {"type": "object", "properties": {"children": {"type": "array", "items": {}}}},
        ),
    ],
)
def test_local_reference_is_inlined(schema, expected):
    assert convert_with_langchain(build_model_schema(schema))["properties"]["a"] == expected


def test_root_reference_keeps_its_properties_and_drops_root_combinators():
    schema = NODE | {"$defs": {"Node": TREE | {"anyOf": [{"required": ["children"]}]}}}
    parameters = convert_with_langchain(build_model_schema(schema))

    assert list(parameters["properties"]) == ["children"]
    assert "anyOf" not in parameters


KEYS = st.sampled_from(["a", "$ref", "$defs", "properties", "items", "anyOf", "default", "title"])
POINTERS = st.sampled_from(
    ["#", "#/$defs/Node", "#/$defs/Node/anyOf/0", "#/properties", "#/properties/a", "#/~", "a"]
)
VALUES = st.recursive(
    st.booleans() | st.floats() | POINTERS | st.fixed_dictionaries({"$ref": POINTERS}),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(KEYS, values, max_size=3),
    max_leaves=6,
)


@settings(max_examples=300)
@given(VALUES, VALUES, st.dictionaries(KEYS, VALUES, max_size=1))
def test_every_accepted_schema_is_convertible_by_langchain(subschema, definition, root_keywords):
    try:
        model_schema = build_model_schema(build_schema(subschema, Node=definition) | root_keywords)
    except InvalidSchemaError:
        return

    assert convert_with_langchain(model_schema)["type"] == "object"
