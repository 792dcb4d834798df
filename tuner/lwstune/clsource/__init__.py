"""The front end for OpenCL C: preprocessing, analysis and rewriting."""
