#include "runtime/data/text/text_roles.h"

#include <algorithm>
#include <set>

#include "layouts/messages.h"

namespace weft {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// "train01" is "train 01".
std::string with_numbers_apart(std::string_view name) {
  std::string apart;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && is_digit(name[i]) && !is_digit(name[i - 1])) apart += ' ';
    apart += name[i];
  }
  return apart;
}

// All numbers count as one word.
std::string first_word_of(std::string_view name) {
  const Names words = words_of(name);
  return words.empty() || is_digit(words[0][0]) ? "0" : words[0];
}

// "Train" and "test" are also words in the titles of texts. This tells the two uses apart.
class Titles {
 public:
  Titles(const std::vector<TextFile>& files, const std::filesystem::path& root) : root_(root) {
    for (const TextFile& file : files) {
      roles_[corpus_of(name_of(file))].insert(file.role);
      if (file.role == Role::unknown)
        titles_[first_word_of(name_of(file))].insert(corpus_of(name_of(file)));
    }
  }

  // These name splits: val.txt, wiki_val.txt, and book_test.txt beside book.txt or book_train.txt.
  // These do not: night_train.txt, and the_test.txt beside the_owl.txt and the_sea.txt.
  bool surely_names_a_split(const TextFile& file) {
    const std::string name = name_of(file);
    if (file.role == Role::unknown) return false;
    const Names words = words_of(with_numbers_apart(name));
    if (std::ranges::any_of(words, [](auto& w) { return w == "val" || w == "validation"; }))
      return true;
    if (titles_[first_word_of(name)].size() > 1) return false;
    return corpus_of(name).empty() || roles_[corpus_of(name)].size() > 1;
  }

 private:
  std::string name_of(const TextFile& file) const { return file.path.lexically_relative(root_); }

  std::filesystem::path root_;
  std::map<std::string, std::set<Role>> roles_;          // By corpus.
  std::map<std::string, std::set<std::string>> titles_;  // Of no split, by their first word.
};

void forget_titles(std::vector<TextFile>& files, const std::filesystem::path& root) {
  const int64_t unnamed = std::ranges::count(files, Role::unknown, &TextFile::role);
  if (unnamed == 0) return;
  Titles titles(files, root);
  bool sure_train = false;
  bool sure_test = false;
  for (const TextFile& file : files) {
    if (titles.surely_names_a_split(file))
      (file.role == Role::train ? sure_train : sure_test) = true;
  }
  // Beside train.txt and val.txt, notes.txt is left out. So it is beside one of the two, unless
  // most files are like it: a train.txt among many stories is one more story.
  const bool few_unnamed = unnamed <= std::ranges::count(files, Role::train, &TextFile::role);
  if ((sure_train && sure_test) || ((sure_train || sure_test) && few_unnamed)) return;
  for (TextFile& file : files) {
    file.is_title = file.role == Role::train ||
                    (file.role != Role::unknown && !titles.surely_names_a_split(file));
    if (file.is_title) file.role = Role::unknown;
  }
}

}  // namespace

std::string corpus_of(std::string_view name) {
  Names words = words_of(family_of(with_numbers_apart(name)));
  std::erase_if(words, [](const std::string& word) {
    return is_digit(word[0]) || word == "data" || word == "set" || word == "part" ||
           word == "split" || word == "shard";
  });
  return join(words, "-");
}

bool names_only_a_split(std::string_view name) {
  return role_of(with_numbers_apart(name)) != Role::unknown && corpus_of(name).empty();
}

void assign_roles(std::vector<TextFile>& files, const std::filesystem::path& root) {
  bool by_folder = false;
  for (TextFile& file : files) {
    for (const auto& part : file.path.lexically_relative(root).parent_path()) {
      if (file.role == Role::unknown && names_only_a_split(part.native()))
        file.role = role_of(with_numbers_apart(part.native()));
    }
    by_folder = by_folder || file.role != Role::unknown;
  }
  if (by_folder) return;
  for (TextFile& file : files)
    file.role = role_of(with_numbers_apart(file.path.lexically_relative(root).native()));
  // Programs name token files, and mean what they say.
  if (files[0].format == Format::text) forget_titles(files, root);
}

void sort_by_role(std::vector<TextFile> files, TextFiles& sorted) {
  const bool has_train = std::ranges::count(files, Role::train, &TextFile::role) > 0;
  for (TextFile& file : files) {
    if (has_train && file.role == Role::unknown) {
      sorted.passed_over.add(file.path, "named for no split, while other files are");
    } else {
      sorted.by_role[file.role].push_back(std::move(file));
    }
  }
}

}  // namespace weft
