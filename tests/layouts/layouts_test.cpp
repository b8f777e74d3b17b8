#include <gmock/gmock.h>

#include "layouts/messages.h"
#include "layouts/redistribution.h"
#include "layouts/rules.h"
#include "tests/support/support.h"

namespace weft {
namespace {

using test::error_of;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Mesh, NumbersRanksRowMajor) {
  const Mesh mesh = Mesh::parse("a:2;b:3 c:4");
  EXPECT_EQ(to_string(mesh), "a:2,b:3,c:4");
  EXPECT_THAT(mesh.coordinates(17), ElementsAre(1, 1, 1));
  EXPECT_THAT(mesh.group(17, axis_bit(0) | axis_bit(2)), ElementsAre(4, 5, 6, 7, 16, 17, 18, 19));
}

TEST(Mesh, ErrorsNameTheWord) {
  for (const char* word : {"x:0", "x:-2", "x:two", "x:99999999999", "x:2:3"}) {
    EXPECT_THAT(error_of([&] { Mesh::parse(word); }), HasSubstr(fmt::format("'{}'", word)));
  }
  EXPECT_THAT(error_of([] { Mesh::parse("x:4,x:8"); }),
              AllOf(HasSubstr("'x' is named twice"), HasSubstr("\n      ^")));
  EXPECT_THAT(error_of([] { Mesh::parse("x;4"); }),
              AllOf(HasSubstr("AXIS:SIZE"), HasSubstr("x;4")));
  EXPECT_THAT(error_of([] { Mesh::parse(""); }), HasSubstr("no axis"));
  EXPECT_THAT(error_of([] { Mesh::parse("a:1024,b:1025"); }), HasSubstr("limit"));
}

TEST(Rules, TakeEachAxisOnceAndInOrder) {
  const Mesh mesh = Mesh::parse("x:2,y:3");
  const Rules rules = Rules::parse("batch:x.embed:y embed:x;optimizer/ff:y", mesh);
  const auto laid_out = [&](const Shape& shape, const char* scope) {
    return to_string(shape, rules.apply(shape, scope), mesh);
  };
  EXPECT_EQ(laid_out({{"embed", 4}, {"batch", 2}}, ""), "[embed:4/y, batch:2/x]");
  EXPECT_EQ(laid_out({{"embed", 4}}, ""), "[embed:4/y/x]");
  EXPECT_EQ(laid_out({{"ff", 4}}, "optimizer/h"), "[ff:4/y]");
  EXPECT_EQ(laid_out({{"ff", 4}}, "optimizers"), "[ff:4]");
}

TEST(Rules, SuggestTheNearestName) {
  const Mesh mesh = Mesh::parse("data:2,model:2");
  const auto check = [&](const char* text) {
    return error_of([&] {
      Rules::parse(text, mesh).check({"batch", "hidden"}, {"fc1", "optimizer"});
    });
  };
  EXPECT_THAT(check("btach:data"), AllOf(HasSubstr("'btach'"), HasSubstr("mean 'batch'")));
  EXPECT_THAT(check("batch:dta"), AllOf(HasSubstr("'dta'"), HasSubstr("mean 'data'")));
  EXPECT_THAT(check("optimiser/hidden:data"), HasSubstr("mean 'optimizer'"));
}

std::vector<int64_t> block_sizes(int64_t size, const Mesh& mesh, const AxisList& axes) {
  std::vector<int64_t> sizes(mesh.size());
  for (int rank = 0; rank < mesh.size(); ++rank)
    sizes[rank] = block_of(size, axes, mesh, mesh.coordinates(rank)).size();
  return sizes;
}

TEST(Blocks, AreSplitEvenWhereSomeAreEmpty) {
  EXPECT_THAT(block_sizes(17, Mesh::parse("x:8"), {0}), ElementsAre(3, 3, 3, 3, 3, 2, 0, 0));
  EXPECT_THAT(block_sizes(10, Mesh::parse("x:16"), {0}),
              ElementsAre(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0));
  EXPECT_THAT(block_sizes(7, Mesh::parse("x:2,y:3"), {0, 1}), ElementsAre(2, 2, 0, 1, 1, 1));
}

std::string plan(const Layout& from, const Need& to) {
  const Mesh mesh = Mesh::parse("x:2,y:3");
  Names moves;
  for (const Move& move : plan_moves({{"a", 12}, {"b", 12}}, mesh, from, to)) {
    moves.push_back(move.collective ? fmt::format("{} {}", name_of(*move.collective),
                                                  join(mesh.names(move.axes), ""))
                                    : "slice");
  }
  return join(moves);
}

TEST(Planner, ShrinksFirstAndGrowsLast) {
  EXPECT_EQ(plan({{{}, {}}, 3}, {{{{}, {}}}}), "all_reduce xy");
  EXPECT_EQ(plan({{{}, {}}, 1}, {{{{1}, {}}}}), "slice, all_reduce x");
  EXPECT_EQ(plan({{{1}, {}}, 1}, {{{{}, {0}}}}), "reduce_scatter x, all_gather y");
  EXPECT_EQ(plan({{{0, 1}, {}}}, {{{{}, {}}}}), "all_gather y, all_gather x");
  EXPECT_EQ(plan({{{0}, {}}}, {{{{}, {0}}}}), "all_to_all x");
  EXPECT_EQ(plan({{{0}, {1}}}, {{{{1}, {0}}}}), "exchange xy");
}

TEST(Planner, ExchangesHalosOnlyWhereARankLacksThem) {
  const Layout split{{{0}, {}}};
  EXPECT_EQ(plan(split, {split, {{0, 10, {.size = 3}}}}), "exchange x");
  EXPECT_EQ(plan(split, {split, {{0, 6, {.size = 2, .stride = 2}}}}), "slice");
  EXPECT_EQ(plan({{{}, {}}}, {split, {{0, 10, {.size = 3}}}}), "slice");
}

}  // namespace
}  // namespace weft
