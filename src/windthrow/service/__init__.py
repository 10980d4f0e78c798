"""The Kafka worker, with its checkpoints, monitoring, notifications and HTTP API."""
