"""What a result knows without its rows, and how that is written to a file and read back."""
