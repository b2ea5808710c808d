"""What paladin_nb and five other agent libraries cost, beyond the model's own time."""
