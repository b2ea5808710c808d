"""The rule on imports that `lint-imports` cannot state."""

from graphlib import TopologicalSorter

import grimp
import pytest


@pytest.fixture(scope="module")
def graph():
    """It has the imports inside functions too, and leaves out those made only for annotations."""
    return grimp.build_graph("paladin_nb", exclude_type_checking_imports=True, cache_dir=None)


def test_no_module_imports_another_in_a_circle(graph):
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = [*TopologicalSorter(imports).static_order()]  # Raises `CycleError`, with the circle.
    assert order.index("paladin_nb.core.loop") < order.index("paladin_nb.runtime.api")
