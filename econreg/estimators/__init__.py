"""What defines an estimator: its penalty and its family."""
