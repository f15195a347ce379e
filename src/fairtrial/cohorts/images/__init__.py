"""From an image file to pixels, and what is measured on them."""
