// Released programs may include this path.
#pragma once

#include "runtime/optimizers/optimizer.h"
