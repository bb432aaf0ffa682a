"""Ways of asking. A protocol does no I/O: it yields rounds of requests and reads the replies."""
