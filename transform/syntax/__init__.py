"""Python source as libcst trees: reading, walking, building and printing. It knows nothing of either framework."""
