"""Detection: the units are the known objects that got a box, and all unknown ones."""
