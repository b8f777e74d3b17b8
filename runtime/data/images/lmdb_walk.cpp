#include "runtime/data/images/lmdb_walk.h"

#include <lmdb.h>
#include <sys/mman.h>

#include <fstream>
#include <sstream>

#include "layouts/text.h"

namespace weft {
namespace {

constexpr int64_t kReleaseBytes = 2 << 20;

// The library does not say where it mapped the file, but the kernel does.
const char* start_of_file(const void* inside) {
  const auto address = reinterpret_cast<uintptr_t>(inside);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    uintptr_t offset = 0;
    char dash = 0;
    std::string access;
    std::istringstream(line) >> std::hex >> begin >> dash >> end >> access >> offset;
    if (begin <= address && address < end)
      return static_cast<const char*>(inside) - (address - begin + offset);
  }
  fail("Cannot find LMDB's mapping in /proc/self/maps.");
}

}  // namespace

void walk_lmdb(const InputFile& file, const std::function<void(const LmdbRecord&)>& visit) {
  const auto check = [&](int status) {
    if (status != MDB_SUCCESS)
      refuse("{} cannot be read as LMDB: {}.", file.name(), mdb_strerror(status));
  };
  MDB_env* opened = nullptr;
  check(mdb_env_create(&opened));
  const std::unique_ptr<MDB_env, void (*)(MDB_env*)> env(opened, mdb_env_close);
  // The library raises this to the size in use. Otherwise it maps what the writer reserved, often 1
  // TB.
  check(mdb_env_set_mapsize(env.get(), 1));
  check(mdb_env_open(env.get(), file.name().c_str(), MDB_RDONLY | MDB_NOLOCK | MDB_NOSUBDIR, 0));

  MDB_envinfo info;
  MDB_stat stat;
  check(mdb_env_info(env.get(), &info));
  check(mdb_env_stat(env.get(), &stat));
  if (info.me_last_pgno >= file.size() / stat.ms_psize) {
    refuse("{} is cut short: it has {} of {} pages. Copy it again.", file.name(),
           file.size() / stat.ms_psize, info.me_last_pgno + 1);
  }

  MDB_txn* begun = nullptr;
  check(mdb_txn_begin(env.get(), nullptr, MDB_RDONLY, &begun));
  const std::unique_ptr<MDB_txn, void (*)(MDB_txn*)> transaction(begun, mdb_txn_abort);
  MDB_dbi database = 0;
  check(mdb_dbi_open(transaction.get(), nullptr, 0, &database));
  MDB_cursor* made = nullptr;
  check(mdb_cursor_open(transaction.get(), database, &made));
  const std::unique_ptr<MDB_cursor, void (*)(MDB_cursor*)> cursor(made, mdb_cursor_close);

  const char* start = nullptr;
  MDB_val key;
  MDB_val value;
  int64_t touched = 0;
  for (size_t count = 0;; ++count) {
    const int status = mdb_cursor_get(cursor.get(), &key, &value, MDB_NEXT);
    if (status == MDB_NOTFOUND) return;
    check(status);
    if (start == nullptr) start = start_of_file(key.mv_data);
    const auto view = [&](const MDB_val& part) {
      const int64_t offset = static_cast<const char*>(part.mv_data) - start;
      if (offset < 0 || offset > file.size() || part.mv_size > file.size() - offset ||
          count >= stat.ms_entries) {
        refuse("{} is damaged at record {}.", file.name(), count + 1);
      }
      return std::string_view(start + offset, part.mv_size);
    };
    visit({view(key), view(value), view(value).data() - start});
    // Pages that were read would count as this process's memory.
    touched += static_cast<int64_t>(value.mv_size);
    if (touched > kReleaseBytes) {
      madvise(const_cast<char*>(start), info.me_mapsize, MADV_DONTNEED);  // Only advice.
      touched = 0;
    }
  }
}

}  // namespace weft
