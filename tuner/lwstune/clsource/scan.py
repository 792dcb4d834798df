"""Moved to the front end."""

from lwstune.compiler.frontend.options import split_options
from lwstune.compiler.frontend.scan import absolute_includes, mentions, required_size_words, scan, tested_names

__all__ = ["absolute_includes", "mentions", "required_size_words", "scan", "split_options", "tested_names"]
