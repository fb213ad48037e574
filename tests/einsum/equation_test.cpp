#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include <einloom/errors.hpp>

#include "einsum/network.hpp"
#include "support/throws.hpp"

namespace einloom::detail {
namespace {

using test::message_of;
using testing::EndsWith;
using testing::HasSubstr;

Network network_of(std::string_view text, std::vector<Shape> shapes) {
  return make_network(parse_equation(text), std::move(shapes));
}

std::string output_of(std::string_view text, std::vector<Shape> shapes) {
  const Network network = network_of(text, std::move(shapes));
  return network.names(network.output) + ' ' + to_string(network.output_shape());
}

TEST(Equation, TheImplicitOutputIsTheLoneLabelsInOrderOfCodePoint) {
  EXPECT_EQ(output_of("ba", {{2, 3}}), "ab 3x2");
  EXPECT_EQ(output_of("aj,jB", {{2, 3}, {3, 4}}), "Ba 4x2");
  EXPECT_EQ(output_of("ii", {{3, 3}}), " ()");
  EXPECT_EQ(output_of("β×,×7", {{2, 3}, {3, 4}}), "7β 4x2");
  EXPECT_EQ(output_of("", {{}}), " ()");
  EXPECT_EQ(output_of(",a,", {{}, {5}, {}}), "a 5");
}

TEST(Equation, SpacesAreSkipped) {
  EXPECT_EQ(output_of(" i j , j 𝛼 ->  𝛼 i ", {{2, 3}, {3, 4}}), "𝛼i 4x2");
}

TEST(Equation, EllipsesLineUpAtTheirEndsAndBroadcast) {
  EXPECT_EQ(output_of("...i,i...", {{5, 1, 2}, {2, 7}}), "(...0)(...1) 5x7");
  EXPECT_EQ(output_of("t...i,ti->t...", {{10, 2}, {1, 2}}), "t 10");
  EXPECT_EQ(output_of("a...b->b...a", {{2, 3, 4}}), "b(...0)a 4x3x2");
  EXPECT_EQ(output_of("ab->...ba", {{2, 3}}), "ba 3x2");
  EXPECT_EQ(output_of("a,a->a", {{1}, {0}}), "a 0");
}

TEST(Equation, AnEllipsisIsSummedOnlyOnRequest) {
  Equation equation = parse_equation("...i->i");
  EXPECT_THAT(message_of<InvalidArgument>([&] { make_network(equation, {{2, 3}}); }),
              HasSubstr("output has no '...'"));
  equation.may_sum_ellipsis = true;
  EXPECT_EQ(make_network(equation, {{2, 3}}).output_shape(), Shape{3});
}

TEST(Equation, AFaultIsReportedWithItsPositionInCharacters) {
  const std::pair<const char*, const char*> faults[] = {
      {"ij,j$->i", "invalid label '$' at position 4"},
      {"αβ,β.γ", "'.' that is not part of '...' at position 4"},
      {"a....b", "'.' that is not part of '...' at position 4"},
      {"...a...", "second '...' in one term at position 4"},
      {"ij- >i", "'-' that is not part of '->' at position 2"},
      {"ij>i", "'>' that is not part of '->' at position 2"},
      {"ij->i->j", "second '->' at position 5"},
      {"ij->i,j", "',' in the output at position 5"},
      {"ij->ik", "'k' that is in no operand, at position 5"},
      {"ij->ii", "'i' that is repeated, at position 5"},
      {"é\xff", "malformed UTF-8 at position 1"},
      {"a\xe2\x82", "malformed UTF-8 at position 1"},
  };
  for (const auto& fault : faults) {
    EXPECT_THAT(message_of<InvalidArgument>([&] { parse_equation(fault.first); }),
                EndsWith(fault.second));
  }
}

TEST(Equation, SublistsTakeAnyLabelThatIsNotNegative) {
  const std::int64_t large = std::int64_t{1} << 62;
  const Network network =
      make_network(make_equation({{{large, ellipsis, 60}, {60, 5}}}), {{2, 7, 3}, {3, 4}});
  EXPECT_EQ(network.output_shape(), (Shape{7, 4, 2}));

  EXPECT_THAT(message_of<InvalidArgument>([] { make_equation({{{0}, {1, -2}}}); }),
              HasSubstr("operand 1 has the negative label -2 at position 1"));
  EXPECT_THAT(message_of<InvalidArgument>([] { make_equation({{{ellipsis, 0, ellipsis}}}); }),
              HasSubstr("second ellipsis at position 2"));
  EXPECT_THAT(message_of<InvalidArgument>([] { make_equation({{{0, 1}}, {{1, 2}}}); }),
              HasSubstr("output label 2 at position 1 is in no operand"));
  EXPECT_THAT(message_of<InvalidArgument>([] { make_equation({}); }),
              HasSubstr("at least one operand"));
}

TEST(Equation, ShapesThatDoNotFitAreRefusedWithTheirValues) {
  EXPECT_EQ(message_of<InvalidArgument>([] { network_of("ij,jk->ik", {{2, 3}, {4, 2}}); }),
            "einsum: label 'j' has extent 3 in operand 0 (2x3) but 4 in operand 1 (4x2)");
  EXPECT_THAT(message_of<InvalidArgument>([] { network_of("ii", {{1, 3}}); }),
              HasSubstr("extents 1 and 3 in operand 0"));
  EXPECT_THAT(message_of<InvalidArgument>([] { network_of("ij", {{2}}); }),
              HasSubstr("rank 1 but the equation gives it 2"));
  EXPECT_THAT(message_of<InvalidArgument>([] { network_of("ij...", {{2}}); }), HasSubstr("rank 1"));
  EXPECT_THAT(message_of<InvalidArgument>([] { network_of("i,j", {{2}}); }),
              HasSubstr("2 operands but 1 was given"));
  EXPECT_THAT(message_of<InvalidArgument>([] { network_of("i", {{-1}}); }),
              HasSubstr("negative extent"));
  EXPECT_THAT(message_of<InvalidArgument>([] { network_of("...,a", {Shape::filled(64, 1), {2}}); }),
              HasSubstr("output has rank 65"));
}

TEST(Equation, LimitsAreStatedWhenTheyArePassed) {
  EXPECT_EQ(parse_equation(std::string(max_operands - 1, ',')).symbols.inputs.size(), max_operands);
  EXPECT_THAT(message_of<InvalidArgument>([] { parse_equation(std::string(max_operands, ',')); }),
              HasSubstr("100001 operands are more than the limit of 100000"));
  EXPECT_THAT(
      message_of<InvalidArgument>([] { parse_equation(std::string(max_equation_bytes + 1, 'a')); }),
      HasSubstr("longer than the limit"));
}

}  // namespace
}  // namespace einloom::detail
