"""What a reader should know that no requirement asked. It decides nothing."""
