"""Speeds up pyopencl programs that know nothing of lwstune."""
