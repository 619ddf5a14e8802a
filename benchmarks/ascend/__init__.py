"""What can be proved of code for Ascend on a machine that has no card."""
