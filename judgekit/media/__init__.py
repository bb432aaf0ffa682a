"""Images: where they come from, checking them, and preparing them for a judge."""
