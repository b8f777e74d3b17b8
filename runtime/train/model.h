// Released programs may include this path.
#pragma once

#include "runtime/tasks/model.h"
