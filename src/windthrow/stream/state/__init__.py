"""Per-key state: its binary layout, its memory, and its stored format."""
