"""From folder names, annotations and class files to labels and groups."""
