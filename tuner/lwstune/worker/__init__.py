"""The child process that runs trials: canaries, checking and timing."""
