"""The compiled stages of the detector. `batch_loop` is the entry point, and `record_pipeline` orders the stages."""
