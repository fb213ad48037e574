// A safetensors header is an 8-byte length and then JSON:
// {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, ...}

#include <nlohmann/json.hpp>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "io/headers.hpp"

namespace einloom::detail {
namespace {

using Json = nlohmann::json;

/// No header has room for more whole entries. Bare names could be eight times as many, and would
/// take gigabytes.
constexpr std::size_t most_entries =
    max_safetensors_header_bytes /
    std::string_view(R"("":{"dtype":"","shape":[],"data_offsets":[0,0]},)").size();

/// Turns the tabs and line ends between tokens into spaces. To report an error, the parser spells
/// out all that it has passed since the last string or number, with eight bytes for each of those.
std::string with_plain_spaces(std::string text) {
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    char& c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (!in_string && (c == '\t' || c == '\n' || c == '\r')) c = ' ';
  }
  return text;
}

/// Takes the header as a stream of events, so that its memory is that of the entries alone.
/// At depth 1 are the tensors' names, at 2 their fields, and at 3 the numbers in a field.
class HeaderReader final : public nlohmann::json_sax<Json> {
 public:
  std::vector<SafetensorsEntry> tensors;

  bool key(std::string& text) override {
    if (depth_ == 1) {
      in_tensor_ = text != metadata_key;
      field_.clear();
      if (in_tensor_) tensors.push_back({.name = std::move(text)});
      if (tensors.size() > most_entries)
        fail<FileError>("its header names more than the limit of ", most_entries, " tensors");
    } else if (depth_ == 2 && in_tensor_) {
      field_ = std::move(text);
    }
    return true;
  }

  bool start_object(std::size_t /*elements*/) override {
    return (depth_ < 2 || other_value()) && descend();
  }

  bool start_array(std::size_t /*elements*/) override {
    if (depth_ != 2 || list() == nullptr) return other_value() && descend();
    list()->emplace();
    return descend();
  }

  bool number_unsigned(std::uint64_t number) override {
    if (depth_ != 3 || list() == nullptr || number > INT64_MAX || (*list())->size() > max_rank)
      return other_value();
    (*list())->push_back(static_cast<std::int64_t>(number));
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ != 2 || field_ != "dtype") return other_value();
    tensors.back().dtype = std::move(text);
    return true;
  }

  bool end_object() override { return depth_-- > 0; }
  bool end_array() override {
    if (depth_ == 3 && list() != nullptr) (*list())->shrink_to_fit();
    return depth_-- > 0;
  }
  bool null() override { return other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(std::int64_t /*value*/) override { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return other_value();
  }
  bool binary(binary_t& /*value*/) override { return other_value(); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    fail<FileError>("its header is not valid JSON, at byte ", position);
  }

 private:
  std::optional<std::vector<std::int64_t>>* list() {
    if (field_ == "shape") return &tensors.back().shape;
    return field_ == "data_offsets" ? &tensors.back().offsets : nullptr;
  }

  /// Anything may stand in the metadata, or in a field that we do not know.
  bool other_value() {
    if (depth_ == 0 || (depth_ == 1 && in_tensor_))
      fail<FileError>("its header is not a JSON object of objects");
    if (field_ == "dtype" || list() != nullptr) {
      fail<FileError>("its header has a bad ", quote(field_), " for ", quote(tensors.back().name));
    }
    return true;
  }

  bool descend() {
    if (++depth_ > max_header_nesting)
      fail<FileError>("its header nests deeper than the limit of ", max_header_nesting);
    return true;
  }

  int depth_ = 0;
  bool in_tensor_ = false;
  std::string field_;
};

DType parse_type(const std::string& name) {
  for (const DType dtype : all_dtypes) {
    if (!name.empty() && name == safetensors_type_name(dtype)) return dtype;
  }
  fail<FileError>("its element type ", quote(name), " is unknown");
}

}  // namespace

std::string_view safetensors_type_name(DType dtype) {
  switch (dtype) {
    case DType::f32: return "F32";
    case DType::f64: return "F64";
    case DType::f16: return "F16";
    case DType::bf16: return "BF16";
    case DType::f8e4m3: return "F8_E4M3";
    case DType::f8e5m2: return "F8_E5M2";
    case DType::c64: return "C64";
    case DType::i8: return "I8";
    case DType::i16: return "I16";
    case DType::i32: return "I32";
    case DType::i64: return "I64";
    case DType::u8: return "U8";
    case DType::u16: return "U16";
    case DType::u32: return "U32";
    case DType::u64: return "U64";
    case DType::boolean: return "BOOL";
    default: return {};
  }
}

Header SafetensorsEntry::judge() const {
  if (!dtype || !shape || !offsets || offsets->size() != 2) {
    fail<FileError>("its header lacks one of 'dtype', 'shape' and a pair of 'data_offsets'");
  }
  Header header{{parse_type(*dtype), Layout(*shape)}};
  const std::int64_t bytes = offsets->back() - offsets->front();
  if (bytes < 0 || static_cast<std::uint64_t>(bytes) != header.data_bytes()) {
    fail<FileError>("its header claims ", header.tensor.dtype, ' ', header.tensor.layout.shape(),
                    ", of ", header.data_bytes(), " bytes, at the offsets ", format_list(*offsets));
  }
  return header;
}

std::vector<SafetensorsEntry> read_safetensors_header(Source& source) {
  const std::uint64_t length = source.read_number(8, "the header");
  require_header_within(max_safetensors_header_bytes, length);
  HeaderReader reader;
  Json::sax_parse(with_plain_spaces(source.read_text(length, "the header")), &reader);
  // A download that was cut short is refused whichever tensor is asked for.
  for (const SafetensorsEntry& entry : reader.tensors) {
    if (entry.offsets && entry.offsets->size() == 2)
      source.require(static_cast<std::uint64_t>(entry.offsets->back()), "the data");
  }
  return std::move(reader.tensors);
}

std::string make_safetensors_header(std::span<const NamedShape> tensors) {
  std::vector<std::string> entries;
  std::uint64_t offset = 0;
  for (const auto& [name, dtype, shape] : tensors) {
    const std::uint64_t begin = offset;
    offset = checked_add(begin, Header{{dtype, Layout(shape)}}.data_bytes(), "save");
    entries.push_back(concat(Json(name).dump(), R"(:{"dtype":")", safetensors_type_name(dtype),
                             R"(","shape":[)", join(shape, ","), R"(],"data_offsets":[)", begin,
                             ',', offset, "]}"));
  }
  std::string header = concat('{', join(entries, ","), '}');
  header.resize(round_up(header.size(), 8), ' ');
  require_header_within(max_safetensors_header_bytes, header.size());
  return little_endian(header.size(), 8) + header;
}

}  // namespace einloom::detail
