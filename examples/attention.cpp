// Multi-head self-attention, planned once and run on pooled temporaries.
//
// Labels: b batch, s and t positions, e embedding, h head, d width of a head, p which of query, key
// and value.

#include <cmath>
#include <einloom/einloom.hpp>
#include <iostream>
#include <vector>

namespace el = einloom;

namespace {

constexpr std::int64_t batch = 2, length = 48, heads = 4, width = 16, embedding = heads * width;

using Tensor = el::Tensor<float>;

class Attention {
 public:
  Attention() {
    el::fill_normal(weights_in, /*seed=*/1, 0, 1 / std::sqrt(embedding));
    el::fill_normal(weights_out, /*seed=*/2, 0, 1 / std::sqrt(embedding));
  }

  void operator()(const Tensor& x, Tensor& y) {
    auto projected = pool.rent_uninitialized<float>({3, batch, heads, length, width});
    project_.execute(x, weights_in, projected.tensor());
    const auto part = [&](std::int64_t p) {
      return projected.tensor().view(by_head_.shape(), p * by_head_.size());
    };

    auto scores = pool.rent_uninitialized<float>(by_pair_.shape());
    auto row = pool.rent_uninitialized<float>(by_row_.shape());
    Tensor& s = scores.tensor();
    score_.execute(part(0), part(1), s, {.alpha = 1 / std::sqrt(width)});

    // The softmax. The exponentials are taken as the scores are read, and are never stored.
    row_max_.execute(s, row.tensor());
    shift_.execute(s, row.tensor(), s, {.gamma = -1});
    row_sum_.execute(s, row.tensor());
    auto mixed = pool.rent_uninitialized<float>(by_head_.shape());
    mix_.execute(s, part(2), mixed.tensor());
    normalise_.execute(mixed.tensor(), row.tensor(), mixed.tensor());

    merge_.execute(mixed.tensor(), weights_out, y);
  }

  Tensor weights_in{el::Shape{3, heads, embedding, width}};
  Tensor weights_out{el::Shape{heads, width, embedding}};
  el::TensorPool<> pool;

 private:
  static el::Operand f32(const el::Layout& layout, const char* labels,
                         el::Op op = el::Op::identity) {
    return {el::DType::f32, layout, labels, op};
  }

  el::Layout tokens_{el::Shape{batch, length, embedding}};
  el::Layout by_head_{el::Shape{batch, heads, length, width}};
  el::Layout by_pair_{el::Shape{batch, heads, length, length}};
  el::Layout by_row_{el::Shape{batch, heads, length}};

  el::Contraction project_{f32(tokens_, "bse"),
                           {weights_in, "phed"},
                           f32(el::Shape{3, batch, heads, length, width}, "pbhsd")};
  el::Contraction score_{f32(by_head_, "bhsd"), f32(by_head_, "bhtd"), f32(by_pair_, "bhst")};
  el::Reduction row_max_{f32(by_pair_, "bhst"), f32(by_row_, "bhs"), el::Op::max};
  el::ElementwiseBinary shift_{f32(by_pair_, "bhst"), f32(by_row_, "bhs"), f32(by_pair_, "bhst")};
  el::Reduction row_sum_{f32(by_pair_, "bhst", el::Op::exp), f32(by_row_, "bhs")};
  el::Contraction mix_{f32(by_pair_, "bhst", el::Op::exp), f32(by_head_, "bhtd"),
                       f32(by_head_, "bhsd")};
  el::ElementwiseBinary normalise_{f32(by_head_, "bhsd"), f32(by_row_, "bhs", el::Op::rcp),
                                   f32(by_head_, "bhsd"), el::Op::mul};
  el::Contraction merge_{f32(by_head_, "bhsd"), {weights_out, "hde"}, f32(tokens_, "bse")};
};

/// The output for one token, in plain loops.
Tensor reference(const Attention& block, const Tensor& x, std::int64_t b, std::int64_t s) {
  Tensor y({embedding});
  for (std::int64_t h = 0; h < heads; ++h) {
    const auto projected = [&](int p, std::int64_t t, std::int64_t d) {
      double sum = 0;
      for (std::int64_t e = 0; e < embedding; ++e) sum += x(b, t, e) * block.weights_in(p, h, e, d);
      return sum;
    };
    std::vector<double> mixed(width);
    double total = 0;
    for (std::int64_t t = 0; t < length; ++t) {
      double score = 0;
      for (std::int64_t d = 0; d < width; ++d) score += projected(0, s, d) * projected(1, t, d);
      const double weight = std::exp(score / std::sqrt(width));
      total += weight;
      for (std::int64_t d = 0; d < width; ++d) mixed[d] += weight * projected(2, t, d);
    }
    for (std::int64_t d = 0; d < width; ++d) {
      for (std::int64_t e = 0; e < embedding; ++e)
        y(e) += mixed[d] / total * block.weights_out(h, d, e);
    }
  }
  return y;
}

}  // namespace

int main() try {
  Attention block;
  Tensor x({batch, length, embedding}), y({batch, length, embedding});
  el::fill_normal(x, /*seed=*/3);
  for (int step = 0; step < 10; ++step) block(x, y);

  const Tensor last = y.view({embedding}, y.size() - embedding);
  const bool right = el::allclose(last, reference(block, x, batch - 1, length - 1), 1e-4, 1e-5);
  const el::PoolStats stats = block.pool.stats();
  std::cout << "attention " << (right ? "matches" : "DIFFERS FROM") << " the plain loops\n"
            << "pool: " << stats.hits << " hits, " << stats.misses << " misses\n";
  return right && stats.misses == 4 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
