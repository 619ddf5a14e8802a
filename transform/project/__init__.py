"""Many files at once: finding them, converting them on all cores, and writing the results safely."""
