"""A partition's durable state: its clock and keys, their stored format, and when to save and how to resume."""
