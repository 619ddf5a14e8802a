"""A user's C++ header, and a rule for it."""

HEADER = """
namespace at { class Tensor; }
namespace myops { at::Tensor scale(const at::Tensor& x, double by = 2.5, double shift = 0); }
"""

OWN_RULES = """
format = 1

[[rule]]
api = "myops.scale"
to = "ops.add(x * by, shift)"
note = "It runs unfused."
examples = ["import myops; myops.scale(x, shift=1)"]
"""
