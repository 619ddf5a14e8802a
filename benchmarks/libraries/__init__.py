"""Converted libraries, held against their originals."""
