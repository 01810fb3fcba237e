#include "serve/inference_protocol.h"

#include <charconv>

#include "profile/machine.h"
#include "profile/text.h"
#include "serve/limits.h"
#include "serve/tensors.h"

namespace lamina::serve {
namespace {

constexpr const char* kHeaderLength = "Inference-Header-Content-Length";

// From /v2/models/NAME, with or without /versions/1.
std::shared_ptr<Service> service_at(const Context& context, const http::Request& request) {
  const std::vector<std::string>& path = request.path;
  if (path.size() > 4 && path[4] != "1") throw http::Refusal(404, "a model's only version is 1");
  return context.services.get(path[2]);
}

Json describe(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const auto& [name, dtype, shape] : tensors) {
    list.push_back({{"name", name}, {"datatype", datatype_of(dtype)}, {"shape", shape}});
  }
  return list;
}

// As Triton's configuration has them.
Json configure(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const auto& [name, dtype, shape] : tensors) {
    list.push_back({{"name", name},
                    {"data_type", fmt::format("TYPE_{}", datatype_of(dtype))},
                    {"dims", shape}});
  }
  return list;
}

bool is_ready(Service& service) {
  return !service.trainer().is_running() && (service.loaded_model() || service.has_weights());
}

size_t json_length(const http::Request& request) {
  const std::optional<std::string_view> text = request.header(kHeaderLength);
  if (!text) return request.body.size();
  size_t length = 0;
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), length);
  if (error != std::errc{} || end != text->data() + text->size() || length > request.body.size()) {
    fail("{} is '{}', expected at most the body's {} bytes", kHeaderLength, *text,
         request.body.size());
  }
  return length;
}

// Calls `use` with each entry of the list, and its name.
template <class Use>
void for_each_entry(std::vector<Json> entries, std::string_view list, const Use& use) {
  for (size_t index = 0; index < entries.size(); ++index) {
    Fields entry(std::move(entries[index]), fmt::format("{}[{}].", list, index));
    use(entry, entry.need<std::string>("name"));
    entry.finish();
  }
}

std::vector<Tensor> take_inputs(Fields& fields, const std::vector<TensorInfo>& ports,
                                std::string_view binary) {
  std::vector<std::optional<Tensor>> given(ports.size());
  for_each_entry(fields.need<std::vector<Json>>("inputs"), "inputs",
                 [&](Fields& entry, const std::string& name) {
                   const auto port = std::ranges::find(ports, name, &TensorInfo::name);
                   if (port == ports.end())
                     fail("there is no input '{:.80}'; the model takes {}", name,
                          format_tensors(ports));
                   std::optional<Tensor>& tensor = given[port - ports.begin()];
                   if (tensor) fail("input '{}' is given twice", name);
                   tensor = take_tensor(entry, *port, binary);
                 });
  if (!binary.empty()) fail("{} bytes of the body belong to no input", binary.size());
  std::vector<Tensor> inputs;
  for (const std::optional<Tensor>& tensor : given) {
    if (!tensor) fail("input '{}' is missing", ports[inputs.size()].name);
    inputs.push_back(*tensor);
  }
  return inputs;
}

struct Wanted {
  std::optional<std::string> id;
  bool is_binary = false;
  std::vector<std::pair<std::string, bool>>
      outputs;  // each, and whether it is binary; or none for all
};

Wanted take_wanted(Fields& fields) {
  Wanted wanted;
  fields.take("id", wanted.id);
  fields.take("parameters.binary_data_output", wanted.is_binary);
  std::set<std::string> names;
  for_each_entry(fields.take_or<std::vector<Json>>("outputs", {}), "outputs",
                 [&](Fields& entry, const std::string& name) {
                   if (!names.insert(name).second) fail("output '{:.80}' is asked for twice", name);
                   wanted.outputs.emplace_back(
                       name, entry.take_or("parameters.binary_data", wanted.is_binary));
                 });
  return wanted;
}

// Written as text, since a tree of JSON values would take many times a tensor's memory and time.
http::Response answer(const std::string& model, Wanted wanted, const NamedTensors& outputs) {
  if (wanted.outputs.empty()) {
    for (const auto& [name, tensor] : outputs) wanted.outputs.emplace_back(name, wanted.is_binary);
  }
  std::string body = fmt::format(R"({{"model_name":{},"model_version":"1",)", dump(model));
  if (wanted.id) body += fmt::format(R"("id":{},)", dump(*wanted.id));
  body += R"("outputs":[)";
  std::vector<const Tensor*> binary;
  for (const auto& [name, is_binary] : wanted.outputs) {
    const auto found = std::ranges::find(outputs, name, &NamedTensors::value_type::first);
    if (found == outputs.end()) fail("there is no output '{:.80}'", name);
    const Tensor& tensor = found->second;
    if (!is_binary && tensor.size() > kMaxAnswerValues) {
      fail("output '{}' has over {} values; ask for it as binary_data", name, kMaxAnswerValues);
    }
    body +=
        fmt::format(R"({}{{"name":{},"datatype":"{}","shape":{},)", body.back() == '[' ? "" : ",",
                    dump(name), datatype_of(tensor.dtype()), dump(tensor.shape()));
    if (is_binary) {
      body += fmt::format(R"("parameters":{{"binary_data_size":{}}})", tensor.byte_size());
      binary.push_back(&tensor);
    } else {
      append_elements(tensor, body += R"("data":)");
    }
    body += '}';
  }
  body += "]}";
  if (binary.empty()) return {200, "application/json", std::move(body)};
  const std::string length = std::to_string(body.size());
  for (const Tensor* tensor : binary)
    body.append(reinterpret_cast<const char*>(tensor->data()), tensor->byte_size());
  return {200, "application/octet-stream", std::move(body), {{kHeaderLength, length}}};
}

}  // namespace

http::Response server_metadata(Context& /*context*/, const http::Request& /*request*/) {
  return json_response({{"name", "lamina"},
                        {"version", describe_engine({}).version},
                        {"extensions", Json::array({"binary_tensor_data"})}});
}

http::Response model_metadata(Context& context, const http::Request& request) {
  const std::shared_ptr<Service> service = service_at(context, request);
  const std::shared_ptr<ServedModel> model = service->model();
  const Session& session = model->session;
  return json_response({{"name", service->setup().name},
                        {"versions", Json::array({"1"})},
                        {"platform", session.info().format},
                        {"inputs", describe(session.inputs())},
                        {"outputs", describe(session.outputs())}});
}

// A max_batch_size of 0 says that the dims include the batch.
http::Response model_config(Context& context, const http::Request& request) {
  const std::shared_ptr<Service> service = service_at(context, request);
  const std::shared_ptr<ServedModel> model = service->model();
  const Session& session = model->session;
  return json_response({{"name", service->setup().name},
                        {"platform", session.info().format},
                        {"max_batch_size", 0},
                        {"input", configure(session.inputs())},
                        {"output", configure(session.outputs())}});
}

http::Response model_index(Context& context, const http::Request& request) {
  Fields fields(request.body.empty() ? Json::object() : parse_object(request.body));
  const bool only_ready = fields.take_or("ready", false);
  fields.finish();
  Json list = Json::array();
  for (const auto& service : context.services.all()) {
    const bool ready = is_ready(*service);
    if (only_ready && !ready) continue;
    list.push_back({{"name", service->setup().name},
                    {"version", "1"},
                    {"state", ready ? "READY" : "UNAVAILABLE"}});
  }
  return json_response(list);
}

// The protocol says false with any status from 400 to 499.
http::Response model_readiness(Context& context, const http::Request& request) {
  const std::shared_ptr<Service> service = service_at(context, request);
  const bool ready = is_ready(*service);
  return json_response({{"name", service->setup().name}, {"ready", ready}}, ready ? 200 : 400);
}

http::Response infer(Context& context, const http::Request& request) {
  const std::shared_ptr<Service> service = service_at(context, request);
  Usage::Ticket ticket(service->usage());
  const std::shared_ptr<ServedModel> model = service->model();
  const std::string_view body = request.body;
  const std::string_view text = body.substr(0, json_length(request));
  Job job;
  Wanted wanted;
  {
    const auto turn = context.turn_to_parse(text);
    const Stopwatch watch;
    Fields fields(parse_object(text));
    job.inputs = take_inputs(fields, model->session.inputs(), body.substr(text.size()));
    wanted = take_wanted(fields);
    fields.finish();
    job.stages.decode_ms = watch.ms();
  }
  model->batcher.run({&job, 1});
  ticket.count({&job, 1});
  http::Response response = answer(service->setup().name, std::move(wanted), job.outputs);
  ticket.succeed();
  return response;
}

http::Response protocol_error(int status, std::string_view message) {
  return json_response({{"error", message}}, status);
}

}  // namespace lamina::serve
