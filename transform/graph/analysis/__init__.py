"""The one engine that infers types and shapes, and that folds constants."""
