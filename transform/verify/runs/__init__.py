"""`mindport verify --run`: records a program's run on PyTorch, and holds the port's run against that."""
