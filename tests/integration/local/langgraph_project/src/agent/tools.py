def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."
