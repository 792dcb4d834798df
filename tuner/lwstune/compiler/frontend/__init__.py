"""From source to typed tree, and back. Only `parse` and what it imports load clang."""
