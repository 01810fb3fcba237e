#include "formats/network.h"

#include "support/testing.h"

namespace lamina::testing {
namespace {

void expect_refused(const std::string& model, const std::string& message,
                    const OpenOptions& options = {}) {
  EXPECT_THAT([&] { open_network(model, options); }, fails_with(message));
}

TEST(OpenNetwork, SaysWhatAModelIs) {
  expect_refused("absent.prototxt", "cannot read absent.prototxt");
  expect_refused("absent.ONNX", "cannot read absent.ONNX");
  expect_refused("model.pth", "expected an .onnx, .prototxt, .pb or .pbtxt file, or zoo:NAME");
  expect_refused("zoo:resnet",
                 "no built-in network 'resnet'; there are zoo:alexnet, zoo:googlenet");
}

TEST(OpenNetwork, NoticesFilesInTheWrongPlace) {
  expect_refused("a.caffemodel", "with --weights a.caffemodel");
  expect_refused("a.caffemodel", "swapped", {.weights = "a.prototxt"});
  expect_refused("a.onnx", "holds its own weights", {.weights = "a.caffemodel"});
  expect_refused("zoo:alexnet", "is a network definition", {.weights = "a.prototxt"});
  const TemporaryFolder folder;
  expect_refused("zoo:alexnet", "solver's state",
                 {.weights = folder.write("a.solverstate", std::string(8, '\0'))});
  expect_refused("zoo:alexnet", "cannot read a.caffemodel", {.weights = "a.caffemodel"});
}

TEST(OpenNetwork, NoticesFilesThatDidNotArrive) {
  const TemporaryFolder folder;
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n";
  expect_refused(folder.write("a.onnx", pointer), "a.onnx is a Git LFS pointer");
  expect_refused(folder.write("b.prototxt", ""), "b.prototxt is empty");
  folder.write("c.caffemodel", pointer);
  expect_refused(folder.write("c.prototxt", "name: 'c'"), "c.caffemodel is a Git LFS pointer");
}

}  // namespace
}  // namespace lamina::testing
