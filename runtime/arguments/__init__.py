"""What a launch's arguments are: arrays of any library, numbers, tuples and descriptors."""
