"""Functions from one tree to another. Each states when its result does what its argument did."""
