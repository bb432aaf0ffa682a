"""Files in and out: text, TOML, tables and lines of JSON. It knows nothing of images or scores."""
