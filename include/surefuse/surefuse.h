// All of Surefuse's C++ API.
#pragma once

#include "surefuse/builder.h"
#include "surefuse/dtype.h"
#include "surefuse/error.h"
#include "surefuse/functions.h"
#include "surefuse/program.h"
#include "surefuse/runtime.h"
#include "surefuse/schedule.h"
