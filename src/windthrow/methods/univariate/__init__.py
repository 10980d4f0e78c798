"""Methods I to X of the paper on one-dimensional features, extended to several features."""
