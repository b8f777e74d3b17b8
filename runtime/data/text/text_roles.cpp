#include "runtime/data/text/text_roles.h"

#include <algorithm>
#include <set>

namespace weft {
namespace {

// What the shards and splits of one corpus have in common.
std::string corpus_of(std::string_view name) {
  std::string corpus = family_of(name);
  std::erase_if(corpus, [](char c) { return c == '-' || (c >= '0' && c <= '9'); });
  return corpus;
}

// "Train" and "test" are also words in the titles of texts. One names a split for sure if it stands
// alone, or if the same name is there with another such word or without any.
void forget_titles(std::vector<TextFile>& files, const std::filesystem::path& root) {
  std::map<std::string, std::set<Role>> roles_of_corpus;
  for (const TextFile& file : files) {
    roles_of_corpus[corpus_of(file.path.lexically_relative(root).native())].insert(file.role);
  }
  const int64_t unnamed = std::ranges::count(files, Role::unknown, &TextFile::role);
  if (unnamed == 0) return;
  const auto is_sure = [&](const TextFile& file) {
    const std::string corpus = corpus_of(file.path.lexically_relative(root).native());
    return corpus.empty() || roles_of_corpus[corpus].size() > 1;
  };
  std::map<Role, int64_t> sure;
  for (const TextFile& file : files) sure[file.role] += is_sure(file) ? 1 : 0;
  // With a sure training split, files without a role are extras. But not if they outnumber it, and
  // nothing is surely for testing.
  const bool has_splits = sure[Role::train] > 0 && (sure[Role::test] + sure[Role::validation] > 0 ||
                                                    unnamed <= sure[Role::train]);
  for (TextFile& file : files) {
    if (!has_splits && (file.role == Role::train || !is_sure(file))) file.role = Role::unknown;
  }
}

}  // namespace

bool names_only_a_split(std::string_view name) {
  return role_of(name) != Role::unknown && corpus_of(name).empty();
}

void assign_roles(std::vector<TextFile>& files, const std::filesystem::path& root) {
  bool by_folder = false;
  for (TextFile& file : files) {
    file.role = Role::unknown;
    for (const auto& part : file.path.lexically_relative(root).parent_path()) {
      if (file.role == Role::unknown && names_only_a_split(part.native()))
        file.role = role_of(part.native());
    }
    by_folder = by_folder || file.role != Role::unknown;
  }
  if (by_folder) return;
  for (TextFile& file : files) file.role = role_of(file.path.lexically_relative(root).native());
  // Programs name token files, and mean what they say.
  if (files[0].format == Format::text) forget_titles(files, root);
}

}  // namespace weft
