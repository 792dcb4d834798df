"""Turns a source into one typed tree, which analyses read, transforms change and the printer makes text again."""
