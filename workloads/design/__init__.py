"""Designing a detector for a chip: a family of networks, its members' prices, and the choice among them."""
