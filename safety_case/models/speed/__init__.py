"""The rewrites: cheaper ways to make the calls that a network makes."""
