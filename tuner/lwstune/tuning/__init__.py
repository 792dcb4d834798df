"""From a problem to its result: the search, the final round and the fleet."""
