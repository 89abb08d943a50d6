from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_even_inside_a_function():
    graph = grimp.build_graph("orchestra", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A cycle raises an error that lists its modules.
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100
