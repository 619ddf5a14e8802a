"""What a model costs: metrics, a memory plan, boards, templates and drawings."""
