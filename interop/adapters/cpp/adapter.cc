// Google's protobuf runtime for C++, as an adapter for `agui-wire parity` and `agui-wire bench`.

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <charconv>
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "events.pb.h"  // Generated from proto/ by the Makefile.

using nlohmann::json;

namespace {

std::string FromHex(const std::string& text) {
  std::string bytes;
  for (size_t index = 0; index + 1 < text.size(); index += 2) {
    unsigned char byte = 0;
    std::from_chars(&text[index], &text[index + 2], byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string ToHex(const std::string& bytes) {
  std::string text;
  for (unsigned char byte : bytes) text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return text;
}

json Reencode(const std::string& message) {
  ag_ui::Event event;
  if (!event.ParseFromString(message)) return {{"refused", "it does not parse"}};
  // Unknown fields would be written back as they came, which would hide a fault in the .proto files.
  event.DiscardUnknownFields();
  std::string written;
  {
    google::protobuf::io::StringOutputStream sink(&written);
    google::protobuf::io::CodedOutputStream output(&sink);
    // Map entries come in a random order otherwise.
    output.SetSerializationDeterministic(true);
    event.SerializeToCodedStream(&output);
  }
  return {{"hex", ToHex(written)}};
}

json TimePasses(const json& inputs, int passes) {
  std::vector<std::string> messages;
  for (const json& text : inputs) messages.push_back(FromHex(text));
  std::vector<double> seconds;
  std::string written;
  for (int pass = 0; pass < passes; pass++) {
    const auto start = std::chrono::steady_clock::now();
    for (const std::string& message : messages) {
      // An arena is the runtime's fast way to build a message and drop it.
      google::protobuf::Arena arena;
      auto* event = google::protobuf::Arena::CreateMessage<ag_ui::Event>(&arena);
      if (!event->ParseFromString(message)) return {{"refused", "it does not parse"}};
      event->SerializeToString(&written);
    }
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return {{"seconds", seconds}};
}

json Answer(const json& request) {
  if (request["op"] == "hello") {
    return {{"name", "C++ protobuf " VERSION}, {"supports", json::array({"reencode", "time"})}};
  }
  if (request["op"] == "reencode") return Reencode(FromHex(request["hex"]));
  if (request["op"] == "time" && request["task"] == "reencode") {
    return TimePasses(request["inputs"], request["passes"]);
  }
  return {{"unsupported", "an unknown operation"}};
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    const json request = json::parse(line);
    json reply = Answer(request);
    reply["id"] = request["id"];
    std::cout << reply << std::endl;
  }
}
