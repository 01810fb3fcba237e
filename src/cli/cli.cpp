#include "cli/cli.h"

#include <csignal>
#include <new>

#include "cli/command.h"
#include "cli/completion.h"
#include "cli/console.h"
#include "core/memory.h"

namespace lamina::cli {

// Each is defined in the file of its name.
Command compare_command();
Command completion_command();
Command devices_command();
Command hub_command();
Command inspect_command();
Command manual_command(const std::vector<Command>& commands);
Command optimize_command();
Command profile_command();
Command push_command();
Command run_command();
Command serve_command();
Command show_command();
Command train_command();

int main(int argc, const char* const* argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // so that `ulimit -f` fails a write, as a full disk does
  try {
    std::vector<Command> commands{
        profile_command(),  // in the order of `lamina --help`
        run_command(),     inspect_command(), optimize_command(), train_command(),
        serve_command(),   show_command(),    compare_command(),  hub_command(),
        push_command(),    devices_command(),
    };
    commands.push_back(completion_command());
    commands.push_back(manual_command(commands));
    if (argc > 1 && std::string_view(argv[1]) == "--complete") {
      print(complete(commands, std::vector<std::string>(argv + 2, argv + argc)));
      return static_cast<int>(Status::done);
    }
    return static_cast<int>(dispatch(commands, argc, argv));
  } catch (const std::bad_alloc&) {
    warn("out of memory: " + memory_room().describe());
  } catch (const std::exception& error) {
    warn(error.what());
  }
  return static_cast<int>(Status::refused);
}

}  // namespace lamina::cli
