"""What a vendor's compiler would make of a graph for one unit. Pricing, emulation and lowering all take it."""

from targets.plan.kernels import Kernel
from targets.plan.planner import plan
from targets.plan.plans import Arithmetic, Partition, Plan

__all__ = ["Arithmetic", "Kernel", "Partition", "Plan", "plan"]
