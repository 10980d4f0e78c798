"""One decoder for each message format."""
