"""DataFrames and the HTML page."""
