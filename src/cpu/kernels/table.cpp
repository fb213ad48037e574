#include "cpu/kernels/table.hpp"

#include "cpu/kernels/grouped_forms.hpp"
#include "cpu/kernels/interleaved_forms.hpp"
#include "cpu/kernels/multiply.hpp"
#include "cpu/kernels/panel_forms.hpp"
#include "cpu/kernels/rows.hpp"

#define EINLOOM_QUOTE(name) #name
#define EINLOOM_NAME_OF(macro) EINLOOM_QUOTE(macro)

namespace einloom::detail::cpu::EINLOOM_TABLE {

constexpr MapKernels map_kernels{
    .gather = gather_row,
    .scatter = scatter_row,
    .shuffle = has_byte_shuffle ? shuffle_row : nullptr,
    .regroup = has_byte_shuffle ? regroup_row : nullptr,
    .transpose = transpose_tile,
    .move_strips = move_strips,
    .copy_non_temporal = copy_non_temporal,
    .fence = fence,
    .binary = binary_kernel,
    .scale = scale_kernel,
    .fold = fold_kernel,
};

extern constinit const KernelTable table{
    .name = EINLOOM_NAME_OF(EINLOOM_TABLE),
    .vector_bytes = EINLOOM_VECTOR_BYTES,
    .convert = convert,
    .unary = unary,
    .map = &map_kernels,
    .contraction = &gett::contraction_kernels,
    .panel = &panel::kernels,
    .interleaved = &interleaved::kernels,
    .grouped = &grouped::kernels,
};

}  // namespace einloom::detail::cpu::EINLOOM_TABLE
