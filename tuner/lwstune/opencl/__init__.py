"""The few OpenCL calls that the runtime and the worker share."""
