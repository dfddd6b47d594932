"""Reads grouped by their UMIs into families, and each family made into one consensus fragment."""
