lamina_test(backends lamina_backends)
