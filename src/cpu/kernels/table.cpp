#include "cpu/kernels/table.hpp"

#include "cpu/kernels/multiply.hpp"
#include "cpu/kernels/rows.hpp"

#define EINLOOM_QUOTE(name) #name
#define EINLOOM_NAME_OF(macro) EINLOOM_QUOTE(macro)

namespace einloom::detail::cpu::EINLOOM_TABLE {

extern constinit const KernelTable table{
    .name = EINLOOM_NAME_OF(EINLOOM_TABLE),
    .vector_bytes = EINLOOM_VECTOR_BYTES,
    .convert = convert,
    .unary = unary,
    .contraction = &gett::contraction_kernels,
};

}  // namespace einloom::detail::cpu::EINLOOM_TABLE
