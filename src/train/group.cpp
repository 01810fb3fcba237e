#include "train/group.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#include "core/error.h"

namespace lamina::train {

std::shared_ptr<Group> join_group() {
  const char* launched = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (launched == nullptr || std::string_view(launched) == "1") return std::make_shared<Group>();
  // Open MPI's own plug-ins look for its symbols in the global scope.
  void* module = dlopen("liblamina_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  void* entry = module != nullptr ? dlsym(module, "lamina_join_group") : nullptr;
  if (entry == nullptr) {
    fail("cannot train under mpirun: {}. It needs a build of Lamina that found Open MPI",
         dlerror());
  }
  std::shared_ptr<Group> group;
  reinterpret_cast<decltype(&lamina_join_group)>(entry)(group);
  return group;
}

}  // namespace lamina::train
