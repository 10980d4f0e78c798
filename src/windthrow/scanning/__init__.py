"""Scans of stored records: files, data frames and topic ranges."""
