"""Asking judges: protocols, the runner, and the retry, cache and cost between them."""
