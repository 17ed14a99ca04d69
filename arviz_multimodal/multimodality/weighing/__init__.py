"""The probability of each mode, and of each copy of one."""
