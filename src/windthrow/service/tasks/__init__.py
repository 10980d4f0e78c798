"""Per-partition processing: messages in, outputs out."""
