"""The user's data as columns of a few kinds, whatever library holds it."""
