"""The helpers of converted code: finding them, and putting ms_support.py together."""
