#include "profile/scrub.h"

#include <algorithm>
#include <array>

namespace lamina {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kSlashes = "/\\";
constexpr std::string_view kAroundPaths = " \t\n()[]{}:,;=\"'`";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Any byte beyond ASCII counts as a letter.
bool is_in_word(char c) {
  return is_letter(c) || is_digit(c) || c == '_' || c == '-' || c == '.' ||
         static_cast<unsigned char>(c) > 127;
}

bool has_usual_root(std::string_view text) {
  constexpr std::array kRoots{"/home/", "/Users/",  "/tmp/",     "/mnt/",      "/var/",     "/opt/",
                              "/usr/",  "/media/",  "/Volumes/", "/srv/",      "/scratch/", "/nfs/",
                              "/gpfs/", "/lustre/", "/private/", "/workspace/"};
  return std::ranges::any_of(kRoots, [&](auto root) { return text.starts_with(root); });
}

// A layer's name may start with a slash, so there it takes more to make a path.
bool is_surely_unix_path(std::string_view text) {
  constexpr std::array kEndings{".py",   ".ipynb",  ".cpp",         ".cc",         ".cu",  ".so",
                                ".onnx", ".pb",     ".prototxt",    ".caffemodel", ".pt",  ".pth",
                                ".h5",   ".tflite", ".safetensors", ".bin",        ".npy", ".json",
                                ".txt",  ".jpg",    ".png"};
  const std::string_view file = text.substr(0, text.find_first_of(kAroundPaths));
  return has_usual_root(file) ||
         std::ranges::any_of(kEndings, [&](auto end) { return file.ends_with(end); });
}

bool starts_path(std::string_view text, bool is_name) {
  if (text.starts_with("\\\\") || text.starts_with("~/") || text.starts_with("//")) return true;
  if (text.size() > 2 && is_letter(text[0]) && text[1] == ':' &&
      kSlashes.find(text[2]) != kNowhere) {
    return true;
  }
  if (!text.starts_with('/') || text.starts_with("/ ")) return false;
  return !is_name || is_surely_unix_path(text);
}

// A folder's name may hold spaces, so all goes from the first path to the last slash.
void remove_folders(std::string& text, bool is_name) {
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = std::string_view(text).substr(at);
    const bool starts_word = at == 0 || kAroundPaths.find(text[at - 1]) != kNowhere;
    const bool is_home = !is_name && (rest.starts_with("/home/") || rest.starts_with("/Users/"));
    const bool is_rooted = at > 0 && !is_in_word(text[at - 1]) && has_usual_root(rest);
    if (!is_home && !is_rooted && !(starts_word && starts_path(rest, is_name))) continue;
    const size_t last = text.find_last_of(kSlashes);
    const std::string_view folder = std::string_view(text).substr(at, last - at);
    const bool ends_in_user = folder.ends_with("home") || folder.ends_with("Users");
    text.erase(at, ends_in_user ? kNowhere : last + 1 - at);
    return;
  }
}

// "CPU@2.30GHz" and "resnet@224" have no host, and nor has a model such as "resnet@fp16".
bool is_host(std::string_view word, bool is_model) {
  if (word.empty()) return false;
  if (is_digit(word.front())) return std::ranges::count(word, '.') == 3;
  return !is_model || (word.find('.') != kNowhere && is_letter(word.back()));
}

void remove_addresses(std::string& text, bool is_model = false) {
  std::string kept;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '@' && !kept.empty() && is_in_word(kept.back())) {
      const auto host = text.begin() + static_cast<ptrdiff_t>(at) + 1;
      const auto end = std::find_if_not(host, text.end(), is_in_word);
      if (is_host({host, end}, is_model)) {
        while (!kept.empty() && is_in_word(kept.back())) kept.pop_back();
        at += end - host;
        continue;
      }
    }
    kept += text[at];
  }
  text = kept;
}

void scrub_name(std::string& name) { remove_folders(name, true); }

void scrub_text(std::string& text) {
  remove_addresses(text);
  remove_folders(text, false);
}

// The first link to a web page keeps its slashes.
void scrub_around_link(std::string& text) {
  remove_addresses(text);
  const size_t start = std::min({text.find("https://"), text.find("http://"), text.size()});
  const size_t end = std::min(text.find(' ', start), text.size());
  std::string before = text.substr(0, start);
  std::string after = text.substr(end);
  remove_folders(before, false);
  remove_folders(after, false);
  text = before + text.substr(start, end - start) + after;
}

}  // namespace

void scrub(Profile& profile) {
  ModelRecord& model = profile.model;
  MachineRecord& machine = profile.machine;
  SettingsRecord& settings = profile.settings;
  model.file.erase(0, model.file.find_last_of(kSlashes) + 1);
  remove_addresses(model.name, true);
  remove_folders(model.name, false);
  for (std::string* text :
       {&profile.source, &model.version, &model.format, &profile.engine.name,
        &profile.engine.version, &machine.processor, &machine.platform, &machine.cpu, &machine.gpu,
        &machine.instruction_set, &machine.architecture, &machine.os, &settings.device,
        &settings.precision, &settings.algorithms}) {
    scrub_text(*text);
  }
  for (auto& [name, version] : profile.engine.libraries) {
    scrub_text(name);
    scrub_text(version);
  }
  for (std::string& note : profile.notes) scrub_text(note);
  scrub_around_link(profile.license);
  if (machine.ceilings) {
    for (Ceilings::Level& level : machine.ceilings->levels) scrub_text(level.name);
  }

  for (TensorInfo& input : model.inputs) scrub_name(input.name);
  for (std::string& name : model.free_layers) scrub_name(name);
  for (TensorRecord& tensor : profile.tensors) scrub_name(tensor.name);
  for (LayerRecord& row : profile.layers) {
    for (std::string* text : {&row.name, &row.type, &row.kernel}) scrub_name(*text);
    if (row.floor) scrub_text(row.floor->memory_level);
    for (std::string& name : row.source_layers) scrub_name(name);
    for (DeviceKernel& kernel : row.device_kernels) scrub_name(kernel.name);
  }
}

}  // namespace lamina
