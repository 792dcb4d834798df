"""Tuning on many devices: those of this machine, or those of a Dask cluster."""
