"""Writes the command's tables into the reference page, the man page and the bash completion."""
