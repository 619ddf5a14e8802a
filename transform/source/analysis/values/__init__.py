"""What is known of a value, a scope and a class."""
