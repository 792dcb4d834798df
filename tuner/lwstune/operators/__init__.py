"""The built-in operators: checks, config_ids, launch geometry and NumPy references."""
