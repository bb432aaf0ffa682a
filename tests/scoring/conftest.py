from tests.tryon import quick_retries, score, server, tryon

__all__ = ["quick_retries", "score", "server", "tryon"]
