// Calls that run on the boxes that earlier calls found.

#include "serve/deepdetect/api.h"
#include "serve/deepdetect/envelope.h"
#include "serve/deepdetect/predict.h"
#include "serve/deepdetect/predictions.h"
#include "serve/limits.h"

namespace lamina::serve {
namespace {

// A call, with the actions that follow it.
struct Link {
  Query query;
  std::vector<std::vector<std::string>> filters;  // each lists the classes that stay
  size_t parent = 0;                              // the call whose boxes it runs on
  double padding = 0;                             // of those, as a share of their size
};

struct Crop {
  size_t call;
  double padding;
};

class ChainReader {
 public:
  explicit ChainReader(const Context& context) : context_(context) {}

  void add(Fields& call) {
    const auto id = call.take_or<std::string>("id", "");
    const auto parent = call.take_or<std::string>("parent_id", "");
    if (std::string type; call.take("action.type", type)) {
      with_code(kActionError, [&] { add_action(call, type, id, parent); });
    } else {
      add_call(call, id, parent);
    }
    call.finish();
  }

  std::vector<Link> links;
  std::vector<std::string> data;

 private:
  void add_call(Fields& call, const std::string& id, const std::string& parent) {
    Link link{take_query(context_, call)};
    if (links.empty()) {
      data = call.need<std::vector<std::string>>("data");
    } else {
      const auto crop = crops_.find(parent);
      if (crop == crops_.end())
        throw Fault(400, kActionError, call.name("service") + " has no crop before it to run on");
      link.parent = crop->second.call;
      link.padding = crop->second.padding;
    }
    calls_[id] = calls_[""] = links.size();
    links.push_back(std::move(link));
  }

  void add_action(Fields& action, const std::string& type, const std::string& id,
                  const std::string& parent) {
    const auto found = calls_.find(parent);
    if (found == calls_.end()) fail("{} has no call before it to work on", action.name("action"));
    const size_t call = calls_[id] = found->second;
    if (type == "crop") {
      const double padding = action.take_or("action.parameters.padding_ratio", 0.0);
      if (padding < 0) fail("{} is below 0", action.name("action.parameters.padding_ratio"));
      crops_[id] = crops_[""] = {call, padding};
    } else if (type == "filter") {
      links[call].filters.push_back(
          action.need<std::vector<std::string>>("action.parameters.classes"));
      const auto crop = crops_.find(parent);
      if (crop != crops_.end() && crop->second.call == call) crops_[id] = Crop(crop->second);
    } else {
      fail("{} is '{:.40}', expected crop or filter", action.name("action.type"), type);
    }
    action.finish();
  }

  const Context& context_;
  // By id. The empty one is the latest.
  std::map<std::string, size_t> calls_;
  std::map<std::string, Crop> crops_;
};

Picture cut(const Picture& picture, const Json& box, double padding) {
  const auto span = [&](const char* low, const char* high, int64_t side) {
    const double begin = box.at(low);
    const double end = box.at(high);
    const auto inside = [&](double place) {
      return static_cast<int64_t>(std::clamp(place, 0.0, side - 1.0));
    };
    const int64_t first = inside(begin - padding * (end - begin));
    return std::pair(first, std::max<int64_t>(inside(end + padding * (end - begin)) - first, 1));
  };
  const auto [left, width] = span("xmin", "xmax", picture.extent().width);
  const auto [top, height] = span("ymin", "ymax", picture.extent().height);
  Picture part({height, width});
  for (int64_t y = 0; y < height; ++y) std::copy_n(picture.row(top + y) + left, width, part.row(y));
  return part;
}

void apply_filters(const Link& link, Json& prediction) {
  if (link.filters.empty()) return;
  if (!prediction.contains("classes"))
    throw Fault(400, kActionError, "a filter needs classes or boxes");
  Json& classes = prediction["classes"];
  for (const std::vector<std::string>& kept : link.filters) {
    std::erase_if(classes.get_ref<Json::array_t&>(), [&](const Json& entry) {
      return std::ranges::count(kept, entry["cat"].get<std::string>()) == 0;
    });
  }
  mark_last(classes);
}

class ChainRun {
 public:
  ChainRun(Context& context, const std::vector<Link>& links) : context_(context), links_(links) {}

  // One at a time, so that a request holds few decoded pictures.
  Json run(const Source& source) {
    const Picture picture = [&] {
      std::unique_lock turn(context_.decoding, std::defer_lock);
      double ms = 0;
      return load_picture(source, turn, ms);
    }();
    Allowance::Share share(context_.waiting);
    share.add(picture.extent().height * picture.extent().width * int64_t{sizeof(Pixel)});
    crops_left_ = kMaxPictures;
    Json prediction =
        std::move(run(0, {{{}, {}, [&](std::string_view) { return Picture(picture); }}})[0]);
    prediction["uri"] = source.uri;
    return prediction;
  }

 private:
  Json run(size_t call, const std::vector<Source>& sources) {
    Json predictions = predict_all(context_, links_[call].query, sources, budget_);
    for (size_t index = 0; index < sources.size(); ++index) {
      predictions[index].erase("uri");
      apply_filters(links_[call], predictions[index]);
      for (size_t next = call + 1; next < links_.size(); ++next) {
        if (links_[next].parent == call)
          run_on_boxes(next, sources[index].decode(""), predictions[index]);
      }
    }
    return predictions;
  }

  void run_on_boxes(size_t call, const Picture& picture, Json& prediction) {
    const Link& link = links_[call];
    if (!prediction.contains("classes")) throw Fault(400, kActionError, "a crop needs boxes");
    Json& entries = prediction["classes"];
    std::vector<Source> crops;
    for (const Json& entry : entries) {
      if (!entry.contains("bbox")) throw Fault(400, kActionError, "a crop needs boxes");
      crops.push_back({{}, {}, [&, box = entry["bbox"]](std::string_view) {
                         return cut(picture, box, link.padding);
                       }});
    }
    if (crops.empty()) return;
    crops_left_ -= std::ssize(crops);
    if (crops_left_ < 0) {
      throw Fault(
          400, kActionError,
          fmt::format("a picture has over {} crops; raise confidence_threshold", kMaxPictures));
    }
    Json results = run(call, crops);
    for (size_t index = 0; index < crops.size(); ++index) {
      entries[index][link.query.service->setup().name] = std::move(results[index]);
    }
  }

  Context& context_;
  const std::vector<Link>& links_;
  int64_t budget_ = kMaxAnswerValues;
  int64_t crops_left_ = 0;
};

}  // namespace

http::Response chain(Context& context, const http::Request& request) {
  const Stopwatch watch;
  Fields fields = parse_fields(context, request);
  auto calls = fields.need<std::vector<Json>>("chain.calls");
  fields.take_or<std::string>("chain.name", "");  // the address has it too
  fields.finish();
  if (calls.empty() || std::ssize(calls) > kMaxChainCalls)
    fail("chain.calls: expected 1 to {}, got {}", kMaxChainCalls, calls.size());
  ChainReader reader(context);
  for (size_t index = 0; index < calls.size(); ++index) {
    Fields call(std::move(calls[index]), fmt::format("chain.calls[{}].", index));
    reader.add(call);
  }
  const std::string& first = reader.links[0].query.service->setup().name;
  for (const Link& link : std::span(reader.links).subspan(1)) {
    const std::string& name = link.query.service->setup().name;
    if (name == "prob" || name == "cat" || name == "bbox" || name == "last")
      fail("a service named '{}' cannot follow '{}'", name, first);
  }
  ChainRun run(context, reader.links);
  Json body;
  for (const Source& source : find_sources(context, std::move(reader.data)))
    body["predictions"].push_back(run.run(source));
  return envelope(200, {{"method", "/chain"}, {"time", watch.ms()}}, body);
}

}  // namespace lamina::serve
