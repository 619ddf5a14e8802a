"""What every part shares. Nothing here imports another package of ours."""
