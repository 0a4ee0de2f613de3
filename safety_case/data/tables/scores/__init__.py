"""From a table of scores or logits to samples, lined up across its series."""
