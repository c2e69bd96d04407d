"""Formula text to terms, and terms to values on the rows of a frame."""
