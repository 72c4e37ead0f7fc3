"""Reading, enhancing and drawing on scenes."""
