// A safetensors file is one header and then the elements of every tensor.

#include "io/formats.hpp"

namespace einloom::detail {
namespace {

class Safetensors final : public Container {
 public:
  explicit Safetensors(std::unique_ptr<InputFile> file)
      : file_(std::move(file)),
        entries_(read_safetensors_header(*file_)),
        data_start_(file_->size() - file_->remaining()) {
    names_.reserve(entries_.size());
    for (SafetensorsEntry& entry : entries_) names_.push_back(std::move(entry.name));
  }

  const std::vector<std::string>& names() const override { return names_; }

  Header open(std::size_t member) override {
    Header header = entries_[member].judge();
    file_->seek(data_start_ + static_cast<std::uint64_t>(entries_[member].offsets->front()));
    return header;
  }

  void read_data(void* into, std::size_t bytes) override { file_->read(into, bytes, "the data"); }

 private:
  std::unique_ptr<InputFile> file_;
  std::vector<SafetensorsEntry> entries_;
  std::uint64_t data_start_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<Container> open_safetensors(std::unique_ptr<InputFile> file) {
  return std::make_unique<Safetensors>(std::move(file));
}

void write_safetensors(AtomicFile& file, std::span<const NamedTensor> tensors) {
  // Widest elements first, which aligns every tensor without gaps, as the format forbids those.
  std::vector<NamedShape> shapes;
  std::vector<const ConstTensorRef*> data;
  for (const std::size_t size : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.element_size() != size) continue;
      shapes.push_back({name, tensor.dtype(), tensor.shape()});
      data.push_back(&tensor);
    }
  }
  file.write(make_safetensors_header(shapes));
  for (const ConstTensorRef* tensor : data) file.write(DenseBytes(*tensor).bytes());
}

}  // namespace einloom::detail
