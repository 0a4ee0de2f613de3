"""Keeps the results of network passes, and checks them before they count again."""
