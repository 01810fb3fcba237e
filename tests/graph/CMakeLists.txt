lamina_test(graph lamina_graph)
