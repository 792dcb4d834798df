"""Users' own kernels, and how a call of one becomes a problem."""
