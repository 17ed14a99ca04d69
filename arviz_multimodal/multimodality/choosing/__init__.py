"""Choosing the one draw that represents a posterior."""
