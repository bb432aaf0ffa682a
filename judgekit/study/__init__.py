"""Blind human studies: create one, serve it to raters, follow it, and export its answers."""
