from graphlib import TopologicalSorter

import grimp


def test_no_import_goes_round_in_a_cycle_even_for_types():
    graph = grimp.build_graph("shoal", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 100
