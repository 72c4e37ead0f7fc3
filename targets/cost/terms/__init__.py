"""The cost terms. Each is one function, named for its parameter, that gives a time at the data sheet's rates.

    kernel    = fixed + √(compute² + memory²)
    inference = Σ kernels + away + hold + wait

A parameter whose name ends in `efficiency` divides its term, and any other multiplies it. The decorator gives the
part that the term belongs to and, for each kind of unit that has it, the value assumed before any timing is seen.
"""

from targets.cost.terms import calls, dataflow, kernels
from targets.cost.terms.kernels import launch_cycles
from targets.cost.terms.table import OF_KERNELS, Part, Term, busy_ms, terms_of

__all__ = ["OF_KERNELS", "Part", "Term", "busy_ms", "calls", "dataflow", "kernels", "launch_cycles", "terms_of"]
