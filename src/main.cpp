#include "cli/cli.h"

int main(int argc, char** argv) { return lamina::cli::main(argc, argv); }
