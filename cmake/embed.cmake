# Writes OUTPUT, a C++ file that defines `web_file` over the text files in the list FILES.
set(cases "")
foreach(path ${FILES})
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND cases "  if (name == \"${name}\") return R\"embedded(${text})embedded\";\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"profile/web_page.h\"

std::string_view lamina::web_file(std::string_view name) {
${cases}  return {};
}
")
