"""The Backend interface, one file a backend, and the presets."""
