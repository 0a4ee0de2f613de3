"""The built-in supervisors, a file each. The catalogue finds them here."""
