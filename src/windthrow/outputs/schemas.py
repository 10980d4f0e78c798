"""Writes the JSON Schemas of the output records and the settings: `make schemas`."""

import json
import sys
from pathlib import Path

from windthrow.outputs.records import Alert, DeadLetter, IncidentUpdate, Metrics
from windthrow.settings.loading import Settings


def generate_schemas() -> dict[str, str]:
    """The text of each schema, by file name."""
    outputs = {"alert": Alert, "incident": IncidentUpdate, "dead-letter": DeadLetter, "metrics": Metrics}
    schemas = {name: model.model_json_schema(mode="serialization") for name, model in outputs.items()}  # type: ignore[attr-defined]
    schemas["settings"] = Settings.model_json_schema()
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"{name}.schema.json": json.dumps(dialect | schema, indent=2) + "\n" for name, schema in schemas.items()}


if __name__ == "__main__":
    for file_name, text in generate_schemas().items():
        Path(sys.argv[1], file_name).write_text(text)
