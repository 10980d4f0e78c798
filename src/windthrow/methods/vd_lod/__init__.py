"""Vd-LOD, with one module per stage, and the `detector` that combines them."""
