"""Decoders for the formats of metrics agents, whose records identify their own series."""
