"""The service on an embedded broker, with a simulated fleet as its input."""
