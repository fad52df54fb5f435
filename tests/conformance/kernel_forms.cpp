#include "kernel_forms.h"

#include "forms.h"

namespace surefuse::conformance {

KernelForm::KernelForm(const std::string& text) : word(text.substr(0, text.find(' '))) {
  for (const std::string& option : split(text, ' ')) {
    const std::size_t equals = option.find('=');
    if (equals != std::string::npos) options_[option.substr(0, equals)] = option.substr(equals + 1);
  }
}

std::string KernelForm::text(const std::string& option, const std::string& otherwise) const {
  return options_.contains(option) ? options_.at(option) : otherwise;
}

std::vector<std::int64_t> KernelForm::numbers(const std::string& option) const {
  std::vector<std::int64_t> values;
  if (!options_.contains(option)) return values;
  for (const std::string& piece : split(text(option), ',')) values.push_back(std::stoll(piece));
  return values;
}

std::int64_t KernelForm::number(const std::string& option, std::int64_t otherwise) const {
  return options_.contains(option) ? numbers(option)[0] : otherwise;
}

Buffer::Buffer(backend::Device& device, std::span<const std::uint8_t> bytes)
    : device_(device), memory_(device, bytes.size()), size_(bytes.size()) {
  device.upload(memory_.data(), bytes.data(), size_);
}

backend::Region Buffer::region(const char* name, backend::Region::Role role) const {
  return {name, role, memory_.data(), 1, {static_cast<std::int64_t>(size_)}, {1}};
}

Words Buffer::download() const {
  Words words(size_ / sizeof(std::uint32_t));
  device_.download(words.data(), memory_.data(), size_);
  return words;
}

}  // namespace surefuse::conformance
