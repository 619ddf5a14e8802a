"""Holds `mindport verify --run` to planted faults and to right ports, and measures what it costs."""
