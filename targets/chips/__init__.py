"""Chips as data: the file format and the built-in files."""
