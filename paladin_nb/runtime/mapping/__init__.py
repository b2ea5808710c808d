"""An agent run on every row of a frame. See docs/map.md."""
