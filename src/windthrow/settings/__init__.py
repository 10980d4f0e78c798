"""The settings model, divided by the stage that uses each part."""
