"""`design`: joins the family's search to a chip's prices and arithmetic."""
