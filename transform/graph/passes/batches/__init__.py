"""Open a batch whose size a model has fixed, by proving that each operator treats every sample alone.

The batch is followed from the inputs to the outputs. Sizes that were written down for it are then computed instead.
"""
