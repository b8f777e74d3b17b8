// <weft/weft.h>: models, their commands, and Session. docs/models.md is its manual.
#pragma once

#include "launch/main.h"
#include "layouts/error.h"
#include "models/experts.h"
#include "models/layers.h"
#include "runtime/ops/ops.h"
#include "runtime/optimizers/optimizer.h"
#include "runtime/tasks/model.h"
#include "runtime/train/session.h"
