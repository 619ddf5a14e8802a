"""The helpers that `ms_support.py` is put together from. docs/rules.md says how to write one."""
