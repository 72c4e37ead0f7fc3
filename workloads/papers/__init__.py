"""The two papers: what they claim, and their experiments as resumable runs."""
