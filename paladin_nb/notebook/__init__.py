"""Magics, views and widgets: the only layer that imports IPython."""
