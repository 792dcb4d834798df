"""The formats of `lwstune export`. Each gives a file's content and notes for the user, and writes nothing itself."""

Export = tuple[bytes, list[str]]
