"""The view models, templates and static files that the live page and the report share."""
