"""Roles proposed from evidence in the draws."""
