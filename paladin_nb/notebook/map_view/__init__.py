"""What users see of a map: its progress while it lasts, and a summary afterwards."""
