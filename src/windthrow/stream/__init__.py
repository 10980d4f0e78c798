"""The streaming detector. `engine` runs a `Batch` through `kernels`, which update the per-key `state`."""
