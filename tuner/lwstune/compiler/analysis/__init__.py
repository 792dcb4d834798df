"""What can be known of a kernel from its tree, for all inputs."""
