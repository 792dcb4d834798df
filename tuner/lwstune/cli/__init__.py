"""The lwstune command."""
