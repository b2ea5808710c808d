"""LLM agents for Jupyter that you can Restart & Run All.

In a notebook, start with `%load_ext paladin_nb`. In Python, with `Paladin` and `run`.
"""

import lazy_loader as _lazy_loader

from paladin_nb import runtime as _runtime  # noqa: F401  (notes the working folder)

# Each module loads when one of its names is first used, so defining an agent needs only pydantic.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def load_ipython_extension(shell: object) -> None:
    """Called by `%load_ext paladin_nb`."""
    from paladin_nb.notebook.extension import install

    install(shell)
