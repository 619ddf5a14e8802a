"""The rewrites, one kind a module. Each gets a node as it was, and as it is with its children rewritten."""
