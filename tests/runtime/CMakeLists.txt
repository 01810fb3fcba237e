lamina_test(runtime lamina_runtime)
