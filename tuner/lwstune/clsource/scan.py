"""Moved to the front end."""

from lwstune.compiler.frontend.scan import absolute_includes, mentions, required_size_words, scan, tested_names

__all__ = ["absolute_includes", "mentions", "required_size_words", "scan", "tested_names"]
