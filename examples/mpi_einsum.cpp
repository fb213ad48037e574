// Shares the slices of one einsum among MPI processes:  mpirun -n 2 mpi_einsum
//
// The default search gives the same plan wherever it runs, so only the result has to travel.

#include <mpi.h>

#include <cstdint>
#include <exception>
#include <iostream>
#include <vector>

#include <einloom/einloom.hpp>

namespace el = einloom;

namespace {

// A ring of four matrices with both of its diagonals: every order of contraction has an
// intermediate of rank 3.
constexpr const char* equation = "ab,bc,cd,da,ac,bd->a";
constexpr std::int64_t side = 96;
constexpr std::size_t memory_limit = 1 << 20;

bool run(int rank, int processes) {
  std::vector<el::Tensor<double>> matrices;
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    el::fill_uniform(matrices.emplace_back(el::Shape{side, side}), seed);
  }
  el::Tensor<double> sum({side});
  const el::Einsum plan(equation, matrices, sum, {.memory_limit = memory_limit});

  plan.execute_slices(matrices, sum, {.begin = rank, .end = plan.num_slices(), .step = processes});
  MPI_Allreduce(MPI_IN_PLACE, sum.data(), static_cast<int>(sum.size()), MPI_DOUBLE, MPI_SUM,
                MPI_COMM_WORLD);

  const bool is_right = el::allclose(sum, el::einsum(equation, matrices), 1e-12);
  if (rank == 0) {
    std::cout << plan.describe() << "\n\n"
              << processes << " processes shared " << plan.num_slices() << " slices, and the sum "
              << (is_right ? "matches" : "DOES NOT match") << " the unsliced result\n";
  }
  return is_right && plan.num_slices() > 1;
}

}  // namespace

int main(int argc, char** argv) {
  // einloom has threads of its own, which never call MPI.
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  int rank = 0;
  int processes = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &processes);

  bool is_right = false;
  try {
    is_right = run(rank, processes);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  return is_right ? 0 : 1;
}
