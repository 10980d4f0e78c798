"""Rewrites the tables in docs/settings.md from the settings model: `python -m scripts.settings_table`."""

import json
from inspect import get_annotations
from pathlib import Path

from windthrow.settings.loading import Settings
from windthrow.settings.rules import Rule

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
MARKER = "<!-- What follows is written by `python -m scripts.settings_table`. -->"
TITLES = {
    "InputSettings": "Reading records",
    "DetectorSettings": "The detector",
    "MethodSettings": "Members and methods",
    "ServiceSettings": "The service, for each topic",
    "WorkerSettings": "The service, for the whole process",
    "ConnectionSettings": "Reaching Kafka",
    "OperationsSettings": "Monitoring and alert delivery",
}
TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "table"}


def describe_type(schema):
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(describe_type(part) for part in schema["anyOf"] if part.get("type") != "null"))
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return ", ".join(f"`{choice}`" for choice in choices)
    if schema.get("type") == "array":
        return f"list of {describe_type(schema['items'])}"
    format_name = {"path": "path", "password": "secret"}.get(schema.get("format"))
    return format_name or TYPES.get(schema.get("type", "object"), schema.get("type"))


def render_table(model, names):
    schemas = model.model_json_schema()["properties"]
    defaults = model().model_dump(mode="json")
    lines = ["| Setting | Values | Default | Meaning |", "| --- | --- | --- | --- |"]
    for name in names:
        default = "" if defaults[name] in (None, [], {}) else f"`{json.dumps(defaults[name])}`"
        cells = (
            f"`{name}`",
            describe_type(schemas[name]),
            default,
            " ".join(model.model_fields[name].description.split()),
        )
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines)


def render_page():
    parts, remaining_names = (
        [PAGE.read_text(encoding="utf-8").split(MARKER)[0] + MARKER],
        dict.fromkeys(Settings.model_fields),
    )
    for section in Settings.__mro__:
        if names := [name for name in get_annotations(section) if name in remaining_names]:
            parts += [f"### {TITLES.get(section.__name__, section.__name__)}", render_table(Settings, names)]
            remaining_names = {name: None for name in remaining_names if name not in names}
    return "\n\n".join([*parts, "### Each of `rules`", render_table(Rule, Rule.model_fields)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
