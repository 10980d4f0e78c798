"""Files, standard input and data frames as chunks, in the order in which they are scored."""
