"""Studies: a file of candidates, the jobs that it stands for, and the report that comes of them."""
