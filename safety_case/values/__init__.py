"""From the text that people type to numbers, dates and validated sections."""
