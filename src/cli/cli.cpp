#include "cli/cli.h"

#include <new>

#include "cli/command.h"
#include "cli/console.h"

namespace lamina::cli {

// Each is defined in the file of its name.
Command compare_command();
Command devices_command();
Command hub_command();
Command inspect_command();
Command optimize_command();
Command profile_command();
Command push_command();
Command run_command();
Command show_command();
Command train_command();

int main(int argc, const char* const* argv) {
  try {
    const std::vector<Command> commands{
        profile_command(),  // in the order of `lamina --help`
        run_command(),     inspect_command(), optimize_command(), train_command(),   show_command(),
        compare_command(), hub_command(),     push_command(),     devices_command(),
    };
    return static_cast<int>(dispatch(commands, argc, argv));
  } catch (const std::bad_alloc&) {
    warn("out of memory");
  } catch (const std::exception& error) {
    warn(error.what());
  }
  return static_cast<int>(Status::refused);
}

}  // namespace lamina::cli
