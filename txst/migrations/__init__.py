"""What is here only to open the data that an earlier release stored."""
