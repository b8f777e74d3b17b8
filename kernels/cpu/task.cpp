#include "kernels/cpu/task.h"

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/staging.h"
#include "layouts/messages.h"

namespace weft::kernels::cpu {

Tasks prepare(const Call& call, const Site& site) {
  const Staged staged = staged_form(call);
  if (staged.scratch_bytes > 0 && call.scratch < 0) {
    fail("A kernel needs {} bytes of scratch memory and was given none.", staged.scratch_bytes);
  }
  Tasks tasks;
  for (const Call& step : staged.calls) {
    const auto of_kernel = [&](const auto& kernel) { return tasks_of(kernel, step, site); };
    for (Task& task : std::visit(of_kernel, step.kernel)) tasks.push_back(std::move(task));
  }
  return tasks;
}

Task sum_of_spaces(const Site& site, int workers, int64_t offset, float* to, int64_t count) {
  const Loops& loops = site.processor.loops;
  return {workers_for(site, count, workers * count), 0, [=, &loops](const Worker& worker) {
            const Range mine = share(count, worker, kLine);
            for (int w = 0; w < workers; ++w) {
              (w == 0 ? loops.copy : loops.accumulate)(
                  to + mine.begin, 0, worker.space_of(w) + offset + mine.begin, 0, 1, mine.size());
            }
          }};
}

}  // namespace weft::kernels::cpu
