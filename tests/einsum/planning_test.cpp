// Paths, slices and memory, with no numerics.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <stop_token>

#include <einloom/errors.hpp>

#include "backend/backend.hpp"
#include "einsum/anneal.hpp"
#include "einsum/fused_cost.hpp"
#include "einsum/network_plan.hpp"
#include "einsum/path.hpp"
#include "einsum/slicing.hpp"
#include "execution/executable.hpp"
#include "support/network_case.hpp"
#include "support/throws.hpp"

namespace einloom::detail {
namespace {

using test::message_of;
using test::NetworkCase;
using testing::HasSubstr;
using LabelSets = std::vector<std::set<std::int64_t>>;

NetworkPlan plan(const NetworkCase& network, const PathOptions& options = {}, int threads = 1) {
  return plan_network(make_network(make_equation(network.labels), network.shapes), DType::f64,
                      options, search_threads(threads));
}

NetworkPlan plan(std::string_view equation, std::vector<Shape> shapes,
                 const PathOptions& options = {}) {
  return plan_network(make_network(parse_equation(equation), std::move(shapes)), DType::f64,
                      options);
}

Graph graph_of(const Network& network) {
  return make_graph(network, backend_of(DeviceType::cpu).rates);
}

double modelled_time(const NetworkPlan& plan) {
  const Graph graph = graph_of(plan.network);
  Monitor monitor;
  return graph.time(plan.sliced.empty()
                        ? fused_cost_of(graph, follow_path(graph, plan.path, monitor))
                        : cost_of(graph, plan));
}

LabelSets label_sets(const NetworkCase& network) {
  LabelSets sets;
  for (const auto& labels : network.labels.inputs) sets.emplace_back(labels.begin(), labels.end());
  return sets;
}

/// One step of a path, on a closed network. Returns its flops.
double contract(LabelSets& tensors, int i, int j, const NetworkCase& network) {
  auto labels = tensors[i];
  labels.insert(tensors[j].begin(), tensors[j].end());
  tensors.erase(tensors.begin() + std::max(i, j));
  tensors.erase(tensors.begin() + std::min(i, j));
  double flops = 2;
  for (const std::int64_t label : labels) flops *= static_cast<double>(network.extents[label]);
  std::erase_if(labels, [&](std::int64_t label) {
    return std::ranges::none_of(tensors, [&](const auto& other) { return other.contains(label); });
  });
  tensors.push_back(labels);
  return flops;
}

double flops_of(const Path& path, const NetworkCase& network) {
  LabelSets tensors = label_sets(network);
  double flops = 0;
  for (const auto& step : path) flops += contract(tensors, step[0], step[1], network);
  return tensors.size() == 1 ? flops : -1;
}

double fewest_flops(const LabelSets& tensors, const NetworkCase& network) {
  double fewest = tensors.size() == 1 ? 0 : std::numeric_limits<double>::max();
  for (int i = 0; i < std::ssize(tensors); ++i) {
    for (int j = 0; j < i; ++j) {
      LabelSets rest = tensors;
      const double flops = contract(rest, i, j, network);
      fewest = std::min(fewest, flops + fewest_flops(rest, network));
    }
  }
  return fewest;
}

/// Plays the steps twice, as two slices would, and looks for a result that is overwritten too soon.
bool arena_is_sound(const NetworkPlan& plan) {
  const int operands = plan.network.operands();
  const auto& steps = plan.steps;
  std::vector<bool> is_intact(steps.size());
  for (const bool is_first_slice : {true, false}) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (!is_first_slice && !steps[i].per_slice) continue;
      const std::size_t end = steps[i].offset + static_cast<std::size_t>(8 * steps[i].elements);
      for (std::size_t j = 0; i + 1 < steps.size() && j + 1 < steps.size(); ++j) {
        if (end > plan.arena_bytes) return false;
        if (steps[j].offset < end && steps[i].offset < steps[j].offset + 8 * steps[j].elements) {
          is_intact[j] = false;
        }
      }
      for (const int tensor : {steps[i].left, steps[i].right}) {
        if (tensor >= operands && !is_intact[tensor - operands]) return false;
      }
      is_intact[i] = true;
    }
  }
  return true;
}

TEST(Paths, OptimalIsTheCheapestOfAllOrders) {
  test::Random random(1);
  for (int trial = 0; trial < 30; ++trial) {
    const NetworkCase network = regular_network(random, 6, 3, 9);
    EXPECT_EQ(plan(network, {.optimize = Optimize::optimal}).flops,
              fewest_flops(label_sets(network), network))
        << to_string(network);
  }
}

TEST(Paths, OptimalSolvesTheTextbookChain) {
  const auto chain = test::matrix_chain({30, 35, 15, 5, 10, 20, 25});
  EXPECT_EQ(plan(chain, {.optimize = Optimize::optimal}).flops, 2 * 15125);
}

TEST(Paths, FlopsAreThoseOfTheReportedPathAndNoSearchIsSlowerThanGreedy) {
  test::Random random(2);
  for (int trial = 0; trial < 40; ++trial) {
    const auto network = regular_network(random, static_cast<int>(random.integer(3, 40)), 3, 6);
    const double greedy = modelled_time(plan(network, {.optimize = Optimize::greedy}));
    for (const PathOptions& options : {PathOptions{}, PathOptions{.search_seconds = 0.002}}) {
      const NetworkPlan found = plan(network, options);
      EXPECT_EQ(found.flops, flops_of(found.path, network)) << to_string(network);
      EXPECT_LE(modelled_time(found), greedy) << to_string(network);
    }
  }
}

TEST(Paths, AutomaticSpendsFlopsToSaveTimeAndOptimalDoesNot) {
  // From the left, this takes 5% fewer flops, through an intermediate that is 227 times as large.
  const auto chain = test::matrix_chain({10, 21, 10'000, 21});
  EXPECT_EQ(plan(chain, {.optimize = Optimize::optimal}).flops, 2 * 10 * 10'000 * (21 + 21));
  EXPECT_EQ(plan(chain).flops, 2 * 21 * 21 * (10'000 + 10));
}

TEST(Paths, GatesThatCommuteAreGroupedIntoFewPassesAtNoCostInFlops) {
  constexpr int qubits = 24;
  std::vector<std::vector<int>> layers;
  for (int layer = 0; layer < 3; ++layer) {
    for (int qubit = layer % 2; qubit + 1 < qubits; qubit += 2)
      layers.push_back({qubit, qubit + 1});
  }
  const NetworkCase wall = test::circuit(qubits, layers);
  const NetworkPlan in_order = plan(wall, {.optimize = Optimize::none}), found = plan(wall);
  EXPECT_LE(found.flops, in_order.flops);
  // A pass holds ten qubits, so layer by layer there are seven. In bands, there are four.
  const auto passes = [](const NetworkPlan& made) {
    const Graph graph = graph_of(made.network);
    const double traffic = (modelled_time(made) - made.flops / 2) / graph.rates.traffic_weight;
    return traffic / (2 << qubits);
  };
  EXPECT_LT(passes(found), passes(in_order) - 2.5);
}

TEST(Paths, TheDefaultSearchBeatsGreedyOnAHardNetworkWithAnyNumberOfThreads) {
  test::Random random(3);
  const NetworkCase network = regular_network(random, 150, 3, 3);
  const NetworkPlan alone = plan(network);
  EXPECT_LT(alone.flops, plan(network, {.optimize = Optimize::greedy}).flops / 10);
  EXPECT_EQ(plan(network, {}, 3).path, alone.path);
}

TEST(Paths, EachKindOfDeviceHasItsOwnRatesWhateverTheThreads) {
  test::Random random(3);
  const NetworkCase network = regular_network(random, 40, 4, 5);
  const auto plan_for = [&](DeviceType device, int threads) {
    return plan_network(make_network(make_equation(network.labels), network.shapes), DType::f64,
                        {.memory_limit = 1 << 20}, search_threads(threads), {}, {}, device);
  };
  const auto choices = [](const NetworkPlan& made) { return std::pair(made.path, made.sliced); };
  const NetworkPlan for_gpu = plan_for(DeviceType::cuda, 1);
  const NetworkPlan for_cpu = plan_for(DeviceType::cpu, 3);
  EXPECT_NE(choices(for_gpu), choices(for_cpu));
  EXPECT_EQ(choices(for_gpu), choices(plan_for(DeviceType::cuda, 3)));
  EXPECT_EQ(choices(for_cpu), choices(plan(network, {.memory_limit = 1 << 20})));
  // A plan travels as its path and slices, so it comes back the same with no device named.
  EXPECT_EQ(to_string(rebuild_plan(for_gpu.network, for_gpu.path, for_gpu.sliced, DType::f64,
                                   for_gpu.memory_limit)),
            to_string(for_gpu));
}

TEST(Paths, TheSmallOperandIsTheOneThatIsScaled) {
  const NetworkPlan found = plan("bgk,bkd,bk->bgd", {{64, 8, 4096}, {64, 4096, 128}, {64, 4096}});
  EXPECT_THAT(found.path[0], testing::UnorderedElementsAre(0, 2));
}

TEST(Paths, LabelsOfOneOperandAreSummedFirst) {
  EXPECT_EQ(plan("ab,ac->", {{10, 1000}, {10, 1000}}).flops, 10'000 + 10'000 + 20);
}

TEST(Paths, AGivenPathIsFollowed) {
  test::Random random(4);
  for (int trial = 0; trial < 20; ++trial) {
    const NetworkCase network = regular_network(random, 14, 3, 3);
    const Path path = test::random_path(random, 14, 2);
    const NetworkPlan followed = plan(network, {.path = path});
    EXPECT_EQ(followed.path, path);
    EXPECT_EQ(followed.flops, flops_of(path, network));
  }
  const auto chain = test::matrix_chain({50, 2, 50, 2, 50});
  EXPECT_EQ(plan(chain, {.optimize = Optimize::none}).path, (Path{{0, 1}, {2, 0}, {1, 0}}));
  EXPECT_EQ(plan(chain, {.path = {{{0, 1, 2, 3}}}}).flops, plan(chain).flops);
  EXPECT_EQ(plan("ii", {{2, 2}}).path, Path{{0}});
}

TEST(Paths, AnInvalidPathIsRefusedWithTheStep) {
  const auto refusal_of = [](const Path& path) {
    return message_of<InvalidArgument>(
        [&] { plan(test::matrix_chain({2, 2, 2, 2}), {.path = path}); });
  };
  EXPECT_THAT(refusal_of({{0, 1}, {0, 2}}),
              HasSubstr("step 1 of the path names position 2, but 2"));
  EXPECT_THAT(refusal_of({{-1, 1}}), HasSubstr("step 0 of the path names position -1"));
  EXPECT_THAT(refusal_of({{1, 1}}), HasSubstr("step 0 of the path names position 1 twice"));
  EXPECT_THAT(refusal_of({{0, 1}, {}}), HasSubstr("step 1 of the path is empty"));
  EXPECT_THAT(refusal_of({{0, 1}}), HasSubstr("ends before step 1, when 2 operands remain"));
  EXPECT_THAT(message_of<InvalidArgument>([] { plan("i", {{2}}, {.search_seconds = NAN}); }),
              HasSubstr("search_seconds"));
}

TEST(Paths, TheLargestNetworksArePlanned) {
  const auto chain = test::matrix_chain(std::vector<std::int64_t>(max_operands + 1, 2));
  EXPECT_EQ(plan(chain).flops, 16.0 * (max_operands - 1));

  // A ring whose tensors all share one more label.
  NetworkCase ring{.extents = std::vector<std::int64_t>(20'001, 2)};
  ring.labels.output.emplace();
  for (std::int64_t i = 0; i < 20'000; ++i) ring.add_operand({20'000, i, (i + 1) % 20'000});
  EXPECT_LE(plan(ring).flops, 32.0 * 20'000);
}

TEST(Paths, AstronomicalCostsDoNotOverflow) {
  // From left to right, this forms the outer product of 100 vectors before it sums anything.
  NetworkCase network{.extents = std::vector<std::int64_t>(100, 1'000'000)};
  network.labels.output.emplace();
  for (std::int64_t i = 0; i < 200; ++i) network.add_operand({i % 100});
  const NetworkPlan careless = plan(network, {.optimize = Optimize::none});
  EXPECT_NEAR(careless.log10_flops, 600 + std::log10(4), 1e-3);
  EXPECT_EQ(careless.flops, std::numeric_limits<double>::max());
  EXPECT_EQ(careless.peak_bytes, SIZE_MAX);
  EXPECT_THAT(to_string(careless), HasSubstr("flops: 4.00e600"));
  EXPECT_THAT(message_of<InvalidArgument>(
                  [&] { plan(network, {.optimize = Optimize::none, .memory_limit = 1 << 20}); }),
              HasSubstr("more than 2^62 slices"));

  test::Random random(5);
  const NetworkPlan dense = plan(regular_network(random, 300, 12, 1000), {.search_seconds = 0.05});
  EXPECT_GT(dense.log10_flops, 400);
  EXPECT_TRUE(std::isfinite(dense.log10_flops));
}

TEST(Paths, ASearchReportsProgressAndCanBeStopped) {
  test::Random random(6);
  const NetworkCase hard = regular_network(random, 400, 4, 2);
  const Network network = make_network(make_equation(hard.labels), hard.shapes);
  std::stop_source source;
  std::vector<double> heard;
  const auto listen = [&](double fraction) {
    heard.push_back(fraction);
    if (heard.size() == 3) source.request_stop();
  };
  EXPECT_THROW(plan_network(network, DType::f32, {.search_seconds = 3600, .progress = listen},
                            search_threads(2), source.get_token()),
               Cancelled);
  EXPECT_EQ(heard.size(), 3);
  EXPECT_TRUE(std::ranges::is_sorted(heard));
}

TEST(Memory, TheArenaIsReusedAndNothingInItIsOverwrittenTooSoon) {
  const auto chain = test::matrix_chain(std::vector<std::int64_t>(30, 64));
  EXPECT_EQ(plan(chain, {.optimize = Optimize::none}).peak_bytes, 2 * 64 * 64 * 8);
  test::Random random(7);
  for (const int tensors : {5, 30, 900}) {
    const NetworkCase network = regular_network(random, tensors, tensors > 100 ? 2 : 3, 9);
    EXPECT_TRUE(arena_is_sound(plan(network, {.optimize = Optimize::greedy}))) << tensors;
  }
}

TEST(Memory, SlicedPlansMeetTheirLimitAndCanBeRebuilt) {
  test::Random random(8);
  for (int trial = 0; trial < 30; ++trial) {
    const NetworkCase network = regular_network(random, 24, 4, 5);
    const std::size_t limit =
        std::max<std::size_t>(plan(network).peak_bytes >> random.integer(1, 6), 2048);
    const NetworkPlan sliced = plan(network, {.memory_limit = limit});
    EXPECT_LE(sliced.peak_bytes, limit);
    EXPECT_TRUE(arena_is_sound(sliced));
    EXPECT_LE(modelled_time(sliced),
              modelled_time(plan(network, {.optimize = Optimize::greedy, .memory_limit = limit})));
    EXPECT_EQ(
        to_string(rebuild_plan(sliced.network, sliced.path, sliced.sliced, DType::f64, limit)),
        to_string(sliced));
  }
}

TEST(Memory, TheSearchFindsCutsThatCostLittleWithAnyNumberOfThreads) {
  test::Random random(10);
  NetworkCase network = regular_network(random, 130, 3, 3);
  // A scalar and a repeated operand give the labels other numbers inside the search.
  network.add_operand({});
  network.extents.push_back(2);
  for (int i = 0; i < 2; ++i) network.add_operand({std::ssize(network.extents) - 1});
  std::ranges::reverse(network.labels.inputs);
  std::ranges::reverse(network.shapes);

  const NetworkPlan whole = plan(network);
  const PathOptions options{.memory_limit = whole.peak_bytes / 64};
  const NetworkPlan sliced = plan(network, options);
  EXPECT_LE(sliced.peak_bytes, *options.memory_limit);
  EXPECT_LT(modelled_time(sliced), 3 * modelled_time(whole));
  const NetworkPlan shared = plan(network, options, 3);
  EXPECT_EQ(shared.path, sliced.path);
  EXPECT_EQ(shared.sliced, sliced.sliced);
}

TEST(Memory, TheAnnealerKeepsTrueAccountsThroughRotationsAndCuts) {
  test::Random random(11);
  // The larger has more labels than one word of words holds.
  for (const int tensors : {30, 4200}) {
    NetworkCase network = regular_network(random, tensors, tensors > 100 ? 2 : 4, 7);
    network.labels.output = {0};
    for (int i = 0; i < 3; ++i) network.add_operand({1, 2 + i});
    const Graph graph = graph_of(make_network(make_equation(network.labels), network.shapes));
    Monitor monitor;
    Annealer annealer(graph, quick_tree(graph, monitor), graph.rates.traffic_weight);
    const Temperature temperature(0.5);
    Random moves(1);
    std::vector<LabelCut> cuts;
    for (LabelId label = 0; label < 10; ++label) {
      annealer.sweep(temperature, moves);
      annealer.set_extent(label, graph.extents[label] / 2);
      cuts.push_back({label, 2});
    }
    const Graph slice = cut_graph(graph, cuts);
    const double time = slice.time(cost_of(slice, annealer.tree()));
    EXPECT_NEAR(annealer.bill().time, time, 1e-9 * time) << tensors;
  }
}

TEST(Memory, ALargeLabelIsCutIntoRangesAndWorkThatNoSliceAffectsIsDoneOnce) {
  const std::vector<Shape> shapes{{100'003, 20}, {20, 30}, {30, 40}, {40, 5}};
  const Path path{{1, 2}, {0, 2}, {0, 1}};
  const NetworkPlan whole = plan("ij,jk,kl,lm->im", shapes, {.path = path});
  const NetworkPlan sliced =
      plan("ij,jk,kl,lm->im", shapes, {.path = path, .memory_limit = 5 << 20});
  EXPECT_EQ(sliced.num_slices, 8);
  EXPECT_EQ(sliced.path, path);
  EXPECT_FALSE(sliced.steps[0].per_slice);
  EXPECT_EQ(sliced.flops, whole.flops);
  EXPECT_EQ(
      plan("ij,jk,kl,lm->im", shapes, {.path = path, .memory_limit = whole.peak_bytes}).num_slices,
      1);
}

TEST(Memory, LimitsAndSlicesThatCannotBeAreRefused) {
  const auto chain = test::matrix_chain({8, 8, 8, 8});
  EXPECT_THAT(message_of<InvalidArgument>([&] { plan(chain, {.memory_limit = 7}); }),
              HasSubstr("memory_limit of 7 bytes cannot be met"));
  const NetworkPlan good = plan(chain);
  for (const auto& sliced : std::vector<std::vector<SlicedLabel>>{
           {{4, 2}}, {{-1, 2}}, {{1, 0}}, {{1, 9}}, {{1, 7}}, {{1, 2}, {1, 2}}, {{1, 2}, {0, 2}}}) {
    EXPECT_THROW(rebuild_plan(good.network, good.path, sliced, DType::f64, {}), InvalidArgument);
  }
  EXPECT_THROW(rebuild_plan(good.network, good.path, {}, DType::f64, 100), InvalidArgument);
}

}  // namespace
}  // namespace einloom::detail
