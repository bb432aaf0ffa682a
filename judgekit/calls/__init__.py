"""Between a protocol and a backend: the cache, retries, prices and the cost cap."""
