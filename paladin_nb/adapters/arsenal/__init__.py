"""Tools and the registries that list them."""
