"""From the sources that a case names to split sample sets and their prepared pixels."""
