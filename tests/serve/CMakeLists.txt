lamina_test(serve lamina_http)
