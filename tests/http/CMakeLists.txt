lamina_test(http lamina_http)
