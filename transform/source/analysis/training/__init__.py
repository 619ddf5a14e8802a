"""How a file takes gradients."""
