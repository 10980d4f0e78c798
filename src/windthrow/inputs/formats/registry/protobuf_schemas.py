"""Loads a registry's Protobuf schema as descriptors, from its serialized form or from source text."""

import re
import subprocess
import sys
from base64 import b64decode
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pb2

MAIN_FILE = "windthrow/main.proto"

# A registry does not store these imports; each client bundles them.
_BUILT_IN = re.compile(r"(?:google/protobuf|google/type|confluent|confluent/types?)/\w+\.proto")
_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_SOURCE_FILE = "windthrow-source.proto"
_TIMEOUT_SECONDS = 20


def load_descriptors(schema: str, references: Mapping[str, str]) -> dict[str, Any]:
    """Return each `FileDescriptorProto` by name, after its imports. That of `schema` is named `MAIN_FILE`."""
    files: dict[str, Any] = {}
    for name, text in (*references.items(), (MAIN_FILE, schema)):
        if _BASE64.fullmatch(text):
            file = descriptor_pb2.FileDescriptorProto.FromString(b64decode(text))
        else:
            _add_built_in_files(files, re.findall(rf"""import\s[^;"']*["']({_BUILT_IN.pattern})["']""", text))
            file = _compile_source(text, files)
        _add_file(files, name, file)
    return files


def _add_file(files: dict[str, Any], name: str, file: Any) -> None:
    file.name = name
    _add_built_in_files(files, list(filter(_BUILT_IN.fullmatch, file.dependency)))
    files.setdefault(name, file)


def _add_built_in_files(files: dict[str, Any], names: list[str]) -> None:
    for name in names:
        if name not in files:
            module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
            if name.startswith("confluent"):
                module = "confluent_kafka.schema_registry." + module
            serialized = import_module(module).DESCRIPTOR.serialized_pb
            _add_file(files, name, descriptor_pb2.FileDescriptorProto.FromString(serialized))


def _compile_source(source: str, imports: Mapping[str, Any]) -> Any:
    """Run protoc, in a subprocess because it writes to standard error. Raises `ValueError` with its errors."""
    if not find_spec("grpc_tools"):
        raise FileNotFoundError("protoc is missing; install windthrow with its extra [schema-registry]")
    with TemporaryDirectory() as directory:
        Path(directory, _SOURCE_FILE).write_text(source, "utf-8")
        descriptors = descriptor_pb2.FileDescriptorSet(file=imports.values())
        Path(directory, "imports.pb").write_bytes(descriptors.SerializeToString())
        options = ["--proto_path=.", "--descriptor_set_in=imports.pb", "--descriptor_set_out=output.pb"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, _SOURCE_FILE]
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS)
        if process.returncode:
            raise ValueError(f"protoc: {process.stderr.strip().replace(_SOURCE_FILE + ':', '')}")
        return descriptor_pb2.FileDescriptorSet.FromString(Path(directory, "output.pb").read_bytes()).file[0]
