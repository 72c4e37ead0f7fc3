"""The results record, and what is made of it: verdicts, fronts, comparisons, tables, plots and pages."""
