"""Types, shapes and small values of a graph, worked out node by node, with symbolic dimensions kept as formulas."""
