lamina_test(core lamina_core)
