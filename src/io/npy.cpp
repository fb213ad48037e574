// An .npy file is a header and then the elements of one tensor.

#include "io/formats.hpp"

namespace einloom::detail {
namespace {

class Npy final : public Container {
 public:
  explicit Npy(std::unique_ptr<InputFile> file) : file_(std::move(file)) {}

  const std::vector<std::string>& names() const override { return names_; }
  std::size_t size() const override { return 1; }
  Header open(std::size_t /*member*/) override {
    file_->seek(0);
    return read_npy_header(*file_);
  }
  void read_data(void* into, std::size_t bytes) override { file_->read(into, bytes, "the data"); }

 private:
  std::unique_ptr<InputFile> file_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<Container> open_npy(std::unique_ptr<InputFile> file) {
  return std::make_unique<Npy>(std::move(file));
}

void write_npy(AtomicFile& file, const ConstTensorRef& tensor) {
  file.write(make_npy_header(tensor.dtype(), tensor.shape()));
  file.write(DenseBytes(tensor).bytes());
}

}  // namespace einloom::detail
