"""The CSV reader: layout detection, cell splitting, and formatted numbers."""
