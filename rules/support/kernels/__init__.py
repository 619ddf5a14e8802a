"""Corrections of MindSpore's eager operators, which a program switches on if it needs them."""
