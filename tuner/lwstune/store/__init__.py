"""The SQLite database and the formats that it is exchanged in."""
