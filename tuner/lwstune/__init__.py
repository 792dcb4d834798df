"""An auto-tuner for OpenCL."""

__version__ = "0.1.0"
