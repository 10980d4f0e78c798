"""Compiles a Connect schema or a JSON Schema to one function that converts the logical types in a parsed value.

The functions modify the value in place. `None` represents a schema with nothing to convert.
"""

from functools import partial
from typing import Any

from windthrow.inputs.formats.logical_types import CONNECT_DECIMAL, Converter, convert_base64_decimal, find_converter
from windthrow.inputs.limits import MAX_DEPTH


def compile_connect_schema(schema: Any, depth: int = 0) -> Converter | None:
    if not isinstance(schema, dict) or depth > MAX_DEPTH:
        return None
    if converter := _find_connect_converter(schema.get("name"), schema.get("parameters")):
        return converter
    if isinstance(fields := schema.get("fields"), list):
        valid = (field for field in fields if isinstance(field, dict) and isinstance(field.get("field"), str))
        return _build_object_converter({field["field"]: compile_connect_schema(field, depth + 1) for field in valid})
    if "items" in schema:
        return _build_item_converter(compile_connect_schema(schema["items"], depth + 1))
    return _build_map_converter(*(compile_connect_schema(schema.get(part), depth + 1) for part in ("keys", "values")))


def compile_json_schema(root: Any) -> Converter | None:
    """Connect's JSON Schema converter writes the name of a logical type as the `title`."""
    compiled_references: dict[str, Converter | None] = {}

    def compile_part(schema: Any) -> Converter | None:
        if not isinstance(schema, dict):
            return None
        if isinstance(reference := schema.get("$ref"), str):
            if reference not in compiled_references:
                compiled_references[reference] = None  # a recursive type is converted at its first level only
                compiled_references[reference] = compile_part(_resolve_local_reference(root, reference))
            return compiled_references[reference]
        if converter := _find_connect_converter(schema.get("title"), schema.get("connect.parameters")):
            return converter
        properties = schema.get("properties")
        properties = properties if isinstance(properties, dict) else {}
        branches = [*schema[name] for name in ("oneOf", "anyOf", "allOf") if isinstance(schema.get(name), list)]
        converters = [
            find_converter(schema.get("format")),
            _build_object_converter({name: compile_part(part) for name, part in properties.items()}),
            _build_item_converter(compile_part(schema.get("items"))),
            None if properties else _build_map_converter(None, compile_part(schema.get("additionalProperties"))),
            *map(compile_part, branches),
        ]
        return _chain_converters(list(dict.fromkeys(filter(None, converters))))

    return compile_part(root)


def _find_connect_converter(name: Any, parameters: Any) -> Converter | None:
    if name == CONNECT_DECIMAL:
        return partial(convert_base64_decimal, scale=parameters.get("scale") if isinstance(parameters, dict) else None)
    return find_converter(name) if isinstance(name, str) and "." in name else None


def _resolve_local_reference(root: Any, reference: str) -> Any:
    if not reference.startswith("#/"):
        return None
    for name in reference.split("/")[1:]:
        root = root.get(name) if isinstance(root, dict) else None
    return root


def _chain_converters(converters: list[Converter]) -> Converter | None:
    def convert_in_sequence(value: Any) -> Any:
        for converter in converters:
            value = converter(value)
        return value

    return convert_in_sequence if len(converters) > 1 else next(iter(converters), None)


def _build_object_converter(converters: dict[str, Converter | None]) -> Converter | None:
    members = [(name, converter) for name, converter in converters.items() if converter]

    def convert_object(value: Any) -> Any:
        if type(value) is dict:
            for name, converter in members:
                if name in value:
                    value[name] = converter(value[name])
        return value

    return convert_object if members else None


def _build_item_converter(converter: Converter | None) -> Converter | None:
    if converter is None:
        return None
    return lambda value: list(map(converter, value)) if type(value) is list else value


def _build_map_converter(key_converter: Converter | None, value_converter: Converter | None) -> Converter | None:
    """Connect writes a map as an object if its keys are strings, and else as an array of pairs."""
    convert_key, convert_value = (converter or (lambda item: item) for converter in (key_converter, value_converter))

    def convert_map(value: Any) -> Any:
        if type(value) is dict:
            return {name: convert_value(item) for name, item in value.items()}
        if type(value) is list and all(type(pair) is list and len(pair) == 2 for pair in value):
            return [[convert_key(key), convert_value(item)] for key, item in value]
        return value

    return convert_map if key_converter or value_converter else None
