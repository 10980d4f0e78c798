"""Avro, Protobuf and JSON Schema messages with a Schema Registry header."""
